package main

import (
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

// This file is not part of the tutorial. Package internal/testutil/doctest builds and
// runs each step of the page, and checks that the last gives the other files here.

func TestMain(m *testing.M) { testutil.Main(m) }
