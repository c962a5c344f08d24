<!-- Written at each start; edits are lost. Files in config.d override these settings. -->
<clickhouse>
  <path>{{html .Dir}}/data/</path>
  <listen_host>127.0.0.1</listen_host>
  <tcp_port>{{.Port}}</tcp_port>
  <http_port>{{.SidePort}}</http_port>
  <users_config>{{html .Dir}}/users.xml</users_config>
  <timezone>UTC</timezone>
  <logger><level>warning</level><console>true</console></logger>
{{- if not .Library}}
  <access_control_path>{{html .Dir}}/data/access/</access_control_path>
{{- end}}

  <!-- The defaults start hundreds of threads, for a machine of its own. -->
  <background_pool_size>4</background_pool_size>
  <background_merges_mutations_concurrency_ratio>8</background_merges_mutations_concurrency_ratio>
  <background_schedule_pool_size>16</background_schedule_pool_size>
  <background_common_pool_size>2</background_common_pool_size>
  <background_move_pool_size>1</background_move_pool_size>
  <background_fetches_pool_size>1</background_fetches_pool_size>
  <background_buffer_flush_schedule_pool_size>1</background_buffer_flush_schedule_pool_size>
  <background_distributed_schedule_pool_size>2</background_distributed_schedule_pool_size>
  <background_message_broker_schedule_pool_size>1</background_message_broker_schedule_pool_size>
  <max_thread_pool_free_size>32</max_thread_pool_free_size>
  <mark_cache_size>268435456</mark_cache_size>
</clickhouse>
