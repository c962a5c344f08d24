// Package spreadsheet keeps users' text in a CSV from being run as a formula.
package spreadsheet

import "strings"

// risky reports whether a spreadsheet would run a cell, or would once it had lost its leading apostrophes.
func risky(cell string) bool {
	cell = strings.TrimLeft(cell, "' ")
	return cell != "" && strings.IndexByte("=+-@\t\r\n", cell[0]) >= 0
}

// Guard keeps a cell text in a spreadsheet.
func Guard(cell string) string {
	if risky(cell) {
		return "'" + cell
	}
	return cell
}

// Unguard undoes Guard.
func Unguard(cell string) string {
	if rest, ok := strings.CutPrefix(cell, "'"); ok && risky(rest) {
		return rest
	}
	return cell
}
