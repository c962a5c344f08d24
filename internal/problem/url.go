package problem

import (
	"net/url"
	"regexp"
	"strings"
)

// parameters matches a URL from its first parameter on, where an @ is harmless.
var parameters = regexp.MustCompile(`(?s)[?&]\w+=.*`)

// CheckLogin refuses a store's URL whose login is not encoded as its driver needs. The driver would take part of
// the password for a host or a port, and show it in an error. reserved holds the characters that mislead it.
func CheckLogin(address, reserved string) error {
	_, rest, _ := strings.Cut(parameters.ReplaceAllString(address, ""), "://")
	login := rest[:max(strings.LastIndex(rest, "@"), 0)]
	if _, err := url.PathUnescape(login); err != nil || strings.ContainsAny(login, reserved) {
		return New(Invalid, "percent-encode each %% and each of %s in the user and the password, as %%2F for /", reserved)
	}
	return nil
}
