package importer

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A notation reads numbers as one source spells them.
type notation struct {
	// mark is the decimal mark if a flag or the kind of source fixes it, and otherwise 0.
	mark byte
	// point and comma say which marks the source was seen to use.
	point, comma bool
	// pointless is set for a file with semicolons, whose writer may well group thousands with points.
	pointless bool
}

var (
	numberSyntax = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	// Thousands, and the lakhs and crores of India.
	groupSyntax = regexp.MustCompile(`^[1-9]\d{0,2}([.,]\d{2,3})*[.,]\d{3}$`)
	unspaced    = strings.NewReplacer(" ", "", "'", "", "’", "", "−", "-")
	moneySyntax = regexp.MustCompile(`^([-+(]?)\s*([A-Za-z]{3}|[$€£₹])?\s*(.*?)\s*([A-Za-z]{3}|[$€£₹])?(\)?)$`)
	// A dollar sign names no one currency.
	currencySigns = map[string]string{"€": "EUR", "£": "GBP", "₹": "INR", "$": ""}
)

var roundedSyntax = regexp.MustCompile(`^\d([.,]\d+)?E\+\d\d$`)

// checkDigits refuses an id or a phone number that has lost digits, since it could name another call or person.
func checkDigits(cell string) error {
	if strings.Contains(cell, "E+") && roundedSyntax.MatchString(cell) {
		return fmt.Errorf("%.64q has been rounded by a spreadsheet; use the original file, or open its column as text", cell)
	}
	return nil
}

// phoneAsText drops the fraction that a data frame gives a column of digits. Erasing and searching would take it for a further digit.
func phoneAsText(cell string) string {
	if digits, ok := strings.CutSuffix(cell, ".0"); ok && allDigits(digits) {
		return digits
	}
	return cell
}

// markOf returns the decimal mark that a number's own digits prove, or 0.
func markOf(digits string) byte {
	last := strings.LastIndexAny(digits, ".,")
	if last < 0 {
		return 0
	}
	mark := digits[last]
	other := '.' + ',' - mark
	switch {
	case strings.IndexByte(digits, mark) != last:
		return other
	case strings.IndexByte(digits, other) >= 0 || len(digits)-last != 4 || !groupSyntax.MatchString(digits):
		return mark
	default:
		return 0
	}
}

func (n *notation) learn(text string) {
	digits := strings.TrimFunc(unspaced.Replace(text), func(r rune) bool { return r < '0' || r > '9' })
	mark := markOf(digits)
	n.point, n.comma = n.point || mark == '.', n.comma || mark == ','
}

func allDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// decimal returns a number with a point for its mark and nothing between its thousands.
func (n *notation) decimal(text string) (string, error) {
	// The fast way, for whole numbers and for what programs write.
	if whole, fraction, found := strings.Cut(text, "."); allDigits(whole) &&
		(!found || allDigits(fraction) && n.mark != ',' && len(fraction) != 3) {
		return text, nil
	}
	digits, sign := strings.TrimPrefix(unspaced.Replace(text), "+"), ""
	if unsigned := strings.Trim(digits, "-()"); len(unsigned) < len(digits) {
		digits, sign = unsigned, "-"
	}
	mark := n.mark
	if mark == 0 {
		mark = markOf(digits)
	}
	switch {
	case mark != 0 || !strings.ContainsAny(digits, ".,"):
	case n.comma && !n.point:
		mark = ','
	case !n.comma && (n.point || !n.pointless && !strings.Contains(digits, ",")):
		mark = '.'
	default:
		return "", doubtf("%.64q can be a decimal or have thousands; name the decimal mark with --decimal point or --decimal comma", text)
	}
	whole, fraction, found := strings.Cut(digits, string(rune(mark)))
	if group := string(rune('.' + ',' - mark)); strings.Contains(whole, group) && groupSyntax.MatchString(whole) {
		whole = strings.ReplaceAll(whole, group, "")
	}
	if digits = whole; found {
		digits += "." + fraction
	}
	if !numberSyntax.MatchString(digits) {
		return "", fmt.Errorf("%.64q is not a number", text)
	}
	return sign + digits, nil
}

func (n *notation) float(text string) (float64, error) {
	digits, err := n.decimal(text)
	if err != nil {
		return 0, err
	}
	f, err := strconv.ParseFloat(digits, 64)
	if err != nil {
		return 0, fmt.Errorf("%.64q is too large", text)
	}
	return f, nil
}

// money returns an amount, and its currency if the text names one.
func (n *notation) money(text string) (amount, currency string, err error) {
	if strings.Trim(text, "0123456789.,-") != "" {
		if m := moneySyntax.FindStringSubmatch(text); m != nil {
			text, currency = m[1]+m[3]+m[5], m[2]+m[4]
		}
		if code, ok := currencySigns[currency]; ok {
			currency = code
		}
	}
	amount, err = n.decimal(text)
	return amount, currency, err
}

var durationUnits = strings.NewReplacer(" ", "", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h")

// seconds reads a count of some unit, a clock's reading such as 1:05 or 0:01:05, or a duration such as 1m 5s.
func (n *notation) seconds(text string, unit time.Duration) (float64, error) {
	if colons := strings.Count(text, ":"); colons == 1 || colons == 2 {
		total := 0.0
		for part := range strings.SplitSeq(text, ":") {
			if part = strings.Replace(part, ",", ".", 1); !numberSyntax.MatchString(part) {
				return 0, fmt.Errorf("%.64q is not a duration", text)
			}
			f, _ := strconv.ParseFloat(part, 64) // one that is too large is refused with the report
			total = 60*total + f
		}
		return total, nil
	}
	if last := text[len(text)-1]; last > '9' {
		spelled := durationUnits.Replace(strings.ToLower(text))
		if count, ok := strings.CutSuffix(spelled, "s"); ok && !strings.ContainsAny(count, "hm") {
			return n.float(count)
		}
		d, err := time.ParseDuration(strings.Replace(spelled, ",", ".", 1))
		if err != nil {
			return 0, fmt.Errorf("%.64q is not a duration", text)
		}
		return d.Seconds(), nil
	}
	count, err := n.float(text)
	if unit < time.Second {
		return count / float64(time.Second/unit), err
	}
	return count * unit.Seconds(), err
}
