<!-- Written at each start; edits are lost. Files in users.d add to these users. -->
<clickhouse>
  <profiles>
    <default>
      <!-- A stop waits for idle connections, which notice it only this often, in seconds. -->
      <poll_interval>1</poll_interval>
    </default>
  </profiles>
  <quotas><default/></quotas>
  <users>
{{- if .Library}}
    <!-- The engine's own console logs in as this user, with no password, to open the ports. -->
    <default>
      <password></password>
      <networks><ip>127.0.0.1</ip><ip>::1</ip></networks>
      <profile>default</profile>
      <quota>default</quota>
      <grants><query>GRANT SYSTEM LISTEN ON *.*</query></grants>
    </default>
{{- end}}
    <admin>
      <password>{{html .Password}}</password>
      <networks><ip>127.0.0.1</ip></networks>
      <profile>default</profile>
      <quota>default</quota>
      <access_management>1</access_management>
      <named_collection_control>1</named_collection_control>
    </admin>
  </users>
</clickhouse>
