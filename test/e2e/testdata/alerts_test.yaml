# For "promtool test rules", beside a copy of deploy/channel-sync/alerts.yaml.
rule_files: [alerts.yaml]
evaluation_interval: 5m
tests:
- interval: 5m
  input_series:
  - {series: 'bundlectl_cluster_status{cluster_id="up"}', values: 0+300x300}
  - {series: 'bundlectl_cluster_status{cluster_id="gone"}', values: 0+300x12}
  - {series: 'bundlectl_addon_status{cluster_id="up",addon="dns",version="2.0.0",health="Failed",yanked="true"}', values: 0+300x24}
  - {series: 'bundlectl_addon_status{cluster_id="up",addon="cni",version="1.0.0",health="Healthy",yanked="false"}', values: 0+300x300}
  - {series: 'bundle_server_rollout_percent{channel="stable",addon="dns",version="2.1.0"}', values: 5x12 0x12}
  - {series: 'bundle_server_rollout_percent{channel="stable",addon="cni",version="2.0.0"}', values: 5x300}
  - {series: 'bundle_server_rollout_percent{channel="stable",addon="csi",version="2.0.0"}', values: 5x100 25x200}
  - {series: 'bundle_server_head_expiry_timestamp_seconds{channel="stable"}', values: 340000x300}
  - {series: 'bundle_server_channel_failing{channel="alpha",reason="untrusted"}', values: 1x24}
  - {series: 'kube_job_status_failed{namespace="channel-sync",job_name="j"}', values: _x17 1x300}
  - {series: 'kube_job_status_start_time{namespace="channel-sync",job_name="j"}', values: _x17 5100x300}
  - {series: 'kube_cronjob_status_last_successful_time{namespace="channel-sync"}', values: 0+300x100 30000x200}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 5m
    exp_samples: []
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="AddonFailing"}', value: 1}
    - {labels: '{alertname="YankedAddonStillRunning"}', value: 1}
    - {labels: '{alertname="ClusterNotReporting"}', value: 1}
    - {labels: '{alertname="RolloutHalted"}', value: 1}
    - {labels: '{alertname="ChannelRefused"}', value: 1}
    - {labels: '{alertname="ChannelSyncFailed"}', value: 1}
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 24h30m
    exp_samples:
    - {labels: '{alertname="ClusterNotReporting"}', value: 1}
    - {labels: '{alertname="RolloutStuck"}', value: 1}
    - {labels: '{alertname="ChannelExpiring"}', value: 1}
    - {labels: '{alertname="ChannelSyncNotRunning"}', value: 1}
