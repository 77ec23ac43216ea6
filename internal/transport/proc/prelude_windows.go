package proc

import "time"

// bornAt claims to know nothing: a launcher is a batch file here, whose first child is not the server.
func bornAt(int) time.Duration { return 0 }
