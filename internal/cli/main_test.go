package cli_test

import (
	"testing"

	"github.com/callfold/callfold/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
