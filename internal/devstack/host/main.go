// Command host loads the ClickHouse engine on behalf of a static callfold, which carries it inside.
package main

import (
	"log"

	"github.com/callfold/callfold/internal/devstack"
)

func main() {
	devstack.RunIfChild()
	log.Fatal("only callfold starts this program")
}
