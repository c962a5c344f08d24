package importer

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// A calendar reads times as one source spells them.
type calendar struct {
	zone *time.Location
	// dayFirst and monthFirst say which orders the source is known to use. Unless just one is, 03/04/2026 is a doubt.
	dayFirst, monthFirst bool
	// stated is set if a flag gave the order.
	stated bool
}

var (
	clockSyntax = regexp.MustCompile(`(?i)(?:^|[T\s,_]+)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?\s*([ap]\.?m\.?)?` +
		`\s*(z|utc|gmt|[a-z]{2,5}\b)?\s*(?:([+-]\d{1,2})(?::?(\d\d))?\b)?(?:\s+(?:utc|[a-z]{1,4}t)$)?`)
	months = strings.Fields("january february march april may june july august september october november december")
	// dateFiller lists the words in a date that say nothing.
	dateFiller = strings.Fields("mon tue tues wed thu thur thurs fri sat sun monday tuesday wednesday thursday friday saturday sunday at of")
)

// learn notes the order of a date that can be read in only one.
func (c *calendar) learn(text string) {
	if c.stated || len(text) > 4 && text[4] == '-' {
		return
	}
	if parts, named := dateParts(clockSyntax.ReplaceAllString(text, " ")); len(parts) == 3 && named == 0 && parts[0] <= 31 {
		c.dayFirst = c.dayFirst || (parts[0] > 12 && parts[1] <= 12)
		c.monthFirst = c.monthFirst || (parts[1] > 12 && parts[1] <= 31 && parts[0] <= 12)
	}
}

func (c *calendar) parse(text string) (time.Time, error) {
	if t, ok := c.parseISO(text); ok {
		return t, nil
	}
	if n, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64); err == nil {
		return c.parseCount(text, n)
	}
	date, zone := text, c.zone
	var hour, minute, second, nanos int
	var abbreviation string
	if m := clockSyntax.FindStringSubmatch(text); m != nil {
		date = strings.Replace(text, m[0], " ", 1)
		hour, minute, second, nanos = integer(m[1]), integer(m[2]), integer(m[3]), integer((m[4] + "000000000")[:9])
		if half := strings.ToLower(m[5]); half != "" && hour <= 12 {
			if hour %= 12; half[0] == 'p' {
				hour += 12
			}
		}
		switch name := strings.ToUpper(m[6]); {
		case m[7] != "":
			minutes := integer(m[8])
			if m[7][0] == '-' {
				minutes = -minutes
			}
			zone = time.FixedZone("", 3600*integer(m[7])+60*minutes)
		case name == "Z" || name == "UTC" || name == "GMT":
			zone = time.UTC
		default:
			abbreviation = name
		}
	}
	year, month, day, err := c.parseDate(date, text)
	switch {
	case err != nil:
		return time.Time{}, err
	case month < 1 || month > 12 || time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Day() != day ||
		hour > 23 || minute > 59 || second > 60:
		return time.Time{}, notATime(text)
	case zone == nil:
		return time.Time{}, noZone(text)
	}
	t := time.Date(year, time.Month(month), day, hour, minute, second, nanos, zone)
	if abbreviation == "" {
		return t, nil
	}
	// Abbreviations are not unique, so one only picks among the readings that --tz allows, as when clocks go back.
	for _, shift := range []time.Duration{0, time.Hour, -time.Hour} {
		if name, _ := t.Add(shift).Zone(); name == abbreviation && t.Add(shift).Hour() == hour {
			return t.Add(shift), nil
		}
	}
	return time.Time{}, doubtf("%.64q is not in the zone %s; name its zone with --tz", text, zone)
}

// parseISO is the fast way for what programs and PostgreSQL write.
func (c *calendar) parseISO(text string) (time.Time, bool) {
	if len(text) < len(time.DateTime) || text[4] != '-' {
		return time.Time{}, false
	}
	iso := text
	if text[10] == ' ' {
		iso = text[:10] + "T" + strings.Replace(text[11:], "+00", "Z", 1)
	}
	if len(text) > len(time.DateTime) {
		if t, err := time.Parse(time.RFC3339, iso); err == nil {
			return t, true
		}
	}
	if c.zone == nil {
		return time.Time{}, false
	}
	t, err := time.ParseInLocation("2006-01-02T15:04:05", iso, c.zone)
	return t, err == nil
}

// parseCount reads a time that is one number. Since times start at 2000, its size gives its unit.
func (c *calendar) parseCount(text string, n float64) (time.Time, error) {
	const from, to = 946684800, 4102444800 // 2000 and 2100, in Unix seconds
	for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
		if n >= from*perSecond && n < to*perSecond {
			return time.UnixMicro(int64(math.Round(n * (1e6 / perSecond)))), nil
		}
	}
	layout := map[int]string{8: "20060102", 14: "20060102150405"}[len(text)]
	wall, err := time.Parse(layout, text)
	if n >= 36526 && n < 73051 { // a spreadsheet's days since 1899-12-30
		wall, err = time.Unix(int64(math.Round((n-25569)*86400)), 0).UTC(), nil
	}
	switch {
	case n == 0:
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, notATime(text)
	case c.zone == nil:
		return time.Time{}, noZone(text)
	}
	return time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), wall.Second(), 0, c.zone), nil
}

func (c *calendar) parseDate(date, text string) (year, month, day int, err error) {
	p, named := dateParts(date)
	switch {
	case named != 0 && len(p) == 2 && p[0] > 31:
		year, month, day = p[0], named, p[1]
	case named != 0 && len(p) == 2:
		year, month, day = p[1], named, p[0]
	case named != 0 || len(p) != 3:
		return 0, 0, 0, notATime(text)
	case p[0] > 31:
		year, month, day = p[0], p[1], p[2]
	case c.dayFirst != c.monthFirst && c.dayFirst:
		year, month, day = p[2], p[1], p[0]
	case c.dayFirst != c.monthFirst || p[0] == p[1] || p[1] > 12:
		year, month, day = p[2], p[0], p[1]
	case p[0] > 12 || strings.Count(date, ".") == 2: // no country writes the month first with points
		year, month, day = p[2], p[1], p[0]
	default:
		return 0, 0, 0, doubtf("%.64q can have the day or the month first; say which with --date-order dmy or --date-order mdy", text)
	}
	if year < 100 {
		year += 2000
	}
	return year, month, day, nil
}

// dateParts returns a date's numbers, and its month if that is a word. It returns nothing for a date with other words.
func dateParts(date string) (numbers []int, month int) {
	for _, word := range strings.FieldsFunc(strings.ToLower(date), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if n, err := strconv.Atoi(strings.TrimRight(word, "stndrh")); err == nil { // as in 1st and 22nd
			numbers = append(numbers, n)
		} else if i := slices.IndexFunc(months, func(name string) bool { return len(word) >= 3 && strings.HasPrefix(name, word) }); i >= 0 {
			month = i + 1
		} else if !slices.Contains(dateFiller, word) {
			return nil, 0
		}
	}
	return numbers, month
}

// integer reads digits that a pattern has matched; none give 0.
func integer(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func notATime(text string) error {
	return fmt.Errorf("%.64q is not a time such as 2026-04-03T09:30:00Z", text)
}

func noZone(text string) error {
	return doubtf("%.64q does not say which zone it is in; name that with --tz, such as --tz UTC or --tz Asia/Kolkata", text)
}
