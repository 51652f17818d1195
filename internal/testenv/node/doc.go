// Package node runs a one-node Kubernetes cluster whose pods really run and
// whose webhooks are really called. It needs Linux, root and cgroup v1.
//
// The cluster has its own network, mount, PID, cgroup, IPC and UTS namespaces,
// with no route out and no DNS, in cgroups below the test's. The kubelet sees no
// other process or cgroup, and no machine-wide sysctl is writable. That guards
// against accidents, not against a privileged pod.
package node
