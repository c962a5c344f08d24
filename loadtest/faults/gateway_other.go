//go:build !linux

package faults

import "syscall"

// tiedToParent leaves a gateway in the run's process group, since only Linux can tie it more closely.
func tiedToParent() *syscall.SysProcAttr { return nil }
