package config

// Variables returns the names of the variables that the entry itself gives its server.
func (e Entry) Variables() []string {
	var names []string
	for _, variable := range e.env().Members() {
		names = append(names, variable.Name)
	}
	return names
}
