package proc

func programOf(int) string { return "" }
