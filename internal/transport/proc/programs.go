package proc

// Programs returns the names of the programs that a process and all that it has started are running.
// The system may have cut them to 15 characters. Windows tells none.
func Programs(pid int) []string {
	var names []string
	for _, member := range recentProcessTable().tree(pid) {
		if name := programOf(member); name != "" {
			names = append(names, name)
		}
	}
	return names
}
