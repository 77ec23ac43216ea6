// Empty does nothing. No Go program can launch faster.
package main

func main() {}
