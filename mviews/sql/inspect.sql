{{/* What is granted on this database. A grant with no database is on all of them. */}}
{{define "inspect grants" -}}
SELECT ifNull(user_name, ''), ifNull(role_name, ''), toString(access_type)
FROM system.grants
WHERE NOT is_partial_revoke AND (database IS NULL OR database = currentDatabase())
{{- end}}

{{define "inspect roles" -}}
SELECT ifNull(user_name, ''), ifNull(role_name, ''), granted_role_name FROM system.role_grants WHERE granted_role_is_default
{{- end}}

{{define "inspect profiles" -}}
SELECT name, toBool(apply_to_all), apply_to_list, apply_to_except FROM system.settings_profiles ORDER BY name
{{- end}}

{{define "inspect settings" -}}
SELECT ifNull(user_name, ''), ifNull(role_name, ''), ifNull(profile_name, ''), ifNull(inherit_profile, ''), ifNull(setting_name, ''),
    ifNull(value, ''), ifNull(min, ''), ifNull(max, ''), ifNull(toString(writability), '')
FROM system.settings_profile_elements
ORDER BY `index`
{{- end}}

{{define "inspect users" -}}
SELECT name, storage = 'users_xml' FROM system.users WHERE name != currentUser() ORDER BY name
{{- end}}
