{{/* BI access in two forms, which a test holds against each other. "bi profile" and "bi xml" take a BIAccess, the others a BIUser. */}}
{{define "bi settings" -}}
SETTINGS {{range $i, $s := .Settings}}{{if $i}},{{end}}
    {{.Name}} = {{.Literal}}{{if .Max}} MIN 1 MAX {{.Max}}{{end}}{{if .Changeable}} CHANGEABLE_IN_READONLY{{end}}{{end}}
{{- end}}

{{/* The profile is altered and never replaced, which would take it from its users. */}}
{{define "bi profile" -}}
CREATE SETTINGS PROFILE IF NOT EXISTS {{.Profile}} {{template "bi settings" .}};
ALTER SETTINGS PROFILE {{.Profile}} {{template "bi settings" .}};
{{end}}

{{/* Policies come before grants, so that a failure halfway shows the login nothing. */}}
{{define "bi create" -}}
CREATE USER OR REPLACE {{.User}} IDENTIFIED WITH sha256_hash BY '{{printf "%x" .Hash}}'
    {{- with .ExpiresAt}} VALID UNTIL '{{.UTC.Format "2006-01-02 15:04:05"}} UTC'{{end}} DEFAULT DATABASE {{.Database}} SETTINGS PROFILE '{{.Profile}}';
{{range $view := .Views}}{{with $.Filter}}CREATE ROW POLICY OR REPLACE {{$.User}} ON {{$.Database}}.{{$view}} FOR SELECT USING {{.}} TO {{$.User}};
{{end}}{{end -}}
{{range .Views}}GRANT SELECT ON {{$.Database}}.{{.}} TO {{$.User}};
{{end}}
{{- end}}

{{define "bi drop" -}}
DROP USER IF EXISTS {{.User}};
KILL QUERY WHERE user = '{{.User}}' ASYNC;
{{range $view := .Views}}{{with $.Filter}}DROP ROW POLICY IF EXISTS {{$.User}} ON {{$.Database}}.{{$view}};
{{end}}{{end}}
{{- end}}

{{define "bi xml" -}}
<clickhouse>
  <profiles>
    <{{.Profile}}>
      {{- range .Settings}}
      <{{.Name}}>{{.Value}}</{{.Name}}>
      {{- end}}
      <constraints>
        {{- range .Settings}}{{if .Changeable}}
        <{{.Name}}>{{if .Max}}<min>1</min><max>{{.Max}}</max>{{end}}<changeable_in_readonly/></{{.Name}}>
        {{- end}}{{end}}
      </constraints>
    </{{.Profile}}>
  </profiles>
  <users>
    {{- range $u := .Users}}{{if not .Ended}}
    <{{.User}}>
      <password_sha256_hex>{{printf "%x" .Hash}}</password_sha256_hex>
      <networks><ip>::/0</ip></networks>
      <profile>{{.Profile}}</profile>
      <default_database>{{html $.Database}}</default_database>
      <grants>
        {{- range .Views}}
        <query>GRANT SELECT ON {{html $u.Database}}.{{.}}</query>
        {{- end}}
      </grants>
      {{- if .Filter}}
      <databases>
        <database name="{{html $.Database}}">
          {{- range .Views}}
          <table name="{{.}}"><filter>{{$u.Filter}}</filter></table>
          {{- end}}
        </database>
      </databases>
      {{- end}}
    </{{.User}}>
    {{- end}}{{end}}
  </users>
</clickhouse>
{{end}}
