package orphans

import "syscall"

func ownGroup() *syscall.SysProcAttr { return nil }

// signals returns none: on Windows a client can only close the input or kill.
func signals() map[string]ending { return nil }
