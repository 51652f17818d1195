# Prometheus alert rules. Load the file with rule_files, or put its groups in the
# spec of a PrometheusRule.
groups:
- name: bundlectl-fleet # from the operators' metrics
  rules:
  - alert: AddonFailing
    expr: count by (addon, version, channel) (max by (cluster_id, addon, version, channel) (bundlectl_addon_status{health=~"Failed|Missing"}))
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.addon }}@{{ $labels.version }} is failing on {{ $value }} cluster(s)"
      description: Run "bundlectl fleet status {{ $labels.addon }}" for the clusters and their reasons.
  - alert: YankedAddonStillRunning
    expr: count by (addon, version, channel) (max by (cluster_id, addon, version, channel) (bundlectl_addon_status{yanked="true"}))
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.addon }}@{{ $labels.version }} is yanked, and still runs on {{ $value }} cluster(s)"
      description: They pin it, or no other version fits them.
  - alert: ClusterNotReporting
    expr: time() - max by (cluster_id) (max_over_time(bundlectl_cluster_status[1d])) > 30 * 60
    labels: {severity: warning}
    annotations:
      summary: "Nothing is known of cluster {{ $labels.cluster_id }} for {{ $value | humanizeDuration }}"
      description: It holds back every rollout that includes it.
- name: bundlectl-channels # from bundle-server's metrics
  rules:
  - alert: RolloutHalted
    expr: max by (channel, addon, version) (bundle_server_rollout_percent) == 0
    labels: {severity: warning}
    annotations:
      summary: "The rollout of {{ $labels.addon }}@{{ $labels.version }} in {{ $labels.channel }} is halted"
      description: Run "bundlectl channel show {{ $labels.channel }}" for the reason. Yank the version, or resume it with "bundlectl channel rollout".
  - alert: RolloutStuck
    expr: max by (channel, addon, version) (bundle_server_rollout_percent > 0 == bundle_server_rollout_percent offset 1d)
    labels: {severity: info}
    annotations:
      summary: "{{ $labels.addon }}@{{ $labels.version }} has been at {{ $value }}% in {{ $labels.channel }} for a day"
      description: The log of "bundlectl channel sync" says what it waits for.
  - alert: ChannelExpiring
    expr: min by (channel) (bundle_server_head_expiry_timestamp_seconds) - time() < 3 * 86400
    labels: {severity: warning}
    annotations:
      summary: "Channel {{ $labels.channel }} expires within three days"
      description: Renew it with "bundlectl channel sign".
  - alert: ChannelRefused
    expr: max by (channel, reason) (bundle_server_channel_failing)
    for: 15m
    labels: {severity: critical}
    annotations:
      summary: "The server does not follow channel {{ $labels.channel }}: {{ $labels.reason }}"
      description: Yanks do not reach its clusters. After a restore from a backup, run "bundlectl channel recover".
- name: bundlectl-channel-sync # from kube-state-metrics
  rules:
  - alert: ChannelSyncFailed
    expr: kube_job_status_failed{namespace="channel-sync"} > 0 and on (namespace, job_name) (time() - kube_job_status_start_time < 3600)
    labels: {severity: warning}
    annotations:
      summary: "channel sync stopped a version, or could not run"
      description: Read "kubectl logs -n channel-sync job/{{ $labels.job_name }}".
  - alert: ChannelSyncNotRunning
    expr: time() - kube_cronjob_status_last_successful_time{namespace="channel-sync"} > 3600
    labels: {severity: critical}
    annotations:
      summary: "channel sync has not succeeded for {{ $value | humanizeDuration }}"
      description: No rollout is raised, and none that fails is halted.
