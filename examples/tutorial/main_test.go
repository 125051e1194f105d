package main

import (
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

// This file is not part of the tutorial. The earlier versions of the others are in
// testdata, and package internal/testutil/doctest builds and runs each step.

func TestMain(m *testing.M) { testutil.Main(m) }
