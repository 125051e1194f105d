package env

// A Host holds a Loop for package loopenv.
type Host struct{ Loop }
