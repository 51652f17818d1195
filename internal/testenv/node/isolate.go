//go:build linux

package node

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// kubeletSysctls are what the kubelet sets for the whole machine, unless it reads these values.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

// isolate sets up the new namespaces. It must run on the thread that starts the
// daemons, since only that thread enters the cgroup namespace.
func isolate(cgroup string) {
	mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") // first, so that no mount reaches the machine
	all, err := hierarchies()
	must(err)
	for _, h := range all {
		write(filepath.Join(h.path(cgroup), "cgroup.procs"), "0")
	}
	must(unix.Unshare(unix.CLONE_NEWCGROUP))
	must(unix.Sethostname([]byte("node")))

	mountProc()
	mountSys(all)
	mount("tmpfs", "/run", "tmpfs", 0, "")
	must(os.Mkdir(configDir, 0o700))
	bind(".", configDir)
	bind("hosts", "/etc/hosts")
	bind("resolv.conf", "/etc/resolv.conf")
	for _, dir := range []string{"var/lib", "var/log"} {
		must(os.MkdirAll(dir, 0o755))
		bind(dir, "/"+dir)
	}
	mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") // among the node's own processes

	for _, args := range []string{
		"link set lo up",
		"link add eth0 type veth peer name eth1", // both ends stay inside
		"address add " + IP + "/24 dev eth0",
		"link set eth0 up",
		"link set eth1 up",
		"route add " + serviceRange + " dev eth0",
	} {
		if out, err := exec.Command("ip", strings.Fields(args)...).CombinedOutput(); err != nil {
			must(fmt.Errorf("ip %s: %w: %s", args, err, out))
		}
	}
	write("/proc/sys/net/ipv4/ip_forward", "1")
}

// mountProc leaves only the network's sysctls writable, which are the namespace's own.
func mountProc() {
	mount("proc", "/proc", "proc", 0, "")
	bind("/proc/sys", "/proc/sys")
	bind("/proc/sys/net", "/proc/sys/net")
	makeReadOnly("/proc/sys")
	for setting, value := range kubeletSysctls {
		file := "sysctl." + filepath.Base(setting)
		write(file, value+"\n")
		bind(file, "/proc/sys/"+setting)
	}
}

// mountSys makes /sys read-only, with the node's cgroups as the only ones.
func mountSys(all []hierarchy) {
	must(unix.Unmount("/sys", unix.MNT_DETACH))
	mount("sysfs", "/sys", "sysfs", 0, "")
	makeReadOnly("/sys")
	mount("tmpfs", "/sys/fs/cgroup", "tmpfs", 0, "")
	for _, h := range all {
		must(os.Mkdir(h.mountPoint(), 0o755))
		mount("cgroup", h.mountPoint(), "cgroup", 0, strings.Replace(h.controllers, "name=", "none,name=", 1))
	}
}

func mount(source, target, kind string, flags uintptr, options string) {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		must(fmt.Errorf("mount %s: %w", target, err))
	}
}

func bind(source, target string) { mount(source, target, "", unix.MS_BIND, "") }

func makeReadOnly(target string) {
	mount("", target, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "")
}

func write(file, text string) { must(os.WriteFile(file, []byte(text), 0o644)) }
