// Package simhook holds the parameter type of the deprecated loop.Simulated. The
// type's import path is part of that function's released signature, so it stays here.
package simhook

import "github.com/tickloop/tickloop/internal/env"

// A Host holds the environment of one simulated loop.
type Host struct{ Environment env.Environment }
