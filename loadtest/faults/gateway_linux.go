package faults

import "syscall"

// tiedToParent keeps a gateway from outliving a run that is killed, and from hearing its Ctrl-C.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
