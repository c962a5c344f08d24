package metrics

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

const (
	// Bucket is the finest period of counters and views. Every zone's offset is a multiple of it.
	Bucket = 15 * time.Minute
	// Day is the period of the daily rollups.
	Day = 24 * time.Hour
)

// No call starts outside these, and ClickHouse's DateTime holds little more.
var (
	earliest = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)
	latest   = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
)

var spanPattern = regexp.MustCompile(`^(\d{1,9})([smhdw])$`)

var spanUnits = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": Day, "w": 7 * Day}

// ParseSpan reads a length of time, such as "90d" or "1h30m".
func ParseSpan(s string) (time.Duration, bool) {
	match := spanPattern.FindStringSubmatch(s)
	if match == nil {
		d, err := time.ParseDuration(s)
		return d, err == nil && d >= 0
	}
	n, _ := strconv.Atoi(match[1])
	unit := spanUnits[match[2]]
	return min(time.Duration(n), latest.Sub(earliest)/unit) * unit, true
}

// Span writes a duration in the largest unit that divides it, such as "90d".
func Span(d time.Duration) string {
	for _, unit := range []string{"d", "h", "m"} {
		if d%spanUnits[unit] == 0 {
			return fmt.Sprint(int64(d/spanUnits[unit]), unit)
		}
	}
	return fmt.Sprint(int64(d/time.Second), "s")
}

// Zone loads an IANA time zone, of which the empty one is UTC.
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(cmp.Or(name, "UTC"))
	if err != nil || name == "Local" {
		return nil, invalid("there is no time zone %.64q; use an IANA name such as Asia/Kolkata", name)
	}
	return zone, nil
}

// ParseTime reads a date in the zone, an RFC 3339 time, or an age such as "7d", which rounds down to 15 minutes.
func ParseTime(s string, zone *time.Location, now time.Time) (time.Time, error) {
	if age, ok := ParseSpan(s); ok {
		return now.Add(-age).Truncate(Bucket), nil
	}
	if t, err := time.ParseInLocation(time.DateOnly, s, zone); err == nil {
		if t.Format(time.DateOnly) != s { // daylight saving skipped this midnight
			_, t = t.ZoneBounds()
		}
		return t, nil
	}
	if t, err := time.Parse(time.RFC3339, s); err == nil {
		return t, nil
	}
	return time.Time{}, invalid("%.64q is no time; write a date (2027-01-02), an RFC 3339 time (2027-01-02T09:00:00+05:30) or an age (7d)", s)
}

func bound(s string, open time.Time, zone *time.Location, now time.Time) (time.Time, error) {
	if s == "" {
		return open, nil
	}
	t, err := ParseTime(s, zone, now)
	return clamp(t), err
}

func clamp(t time.Time) time.Time {
	if t.Before(earliest) {
		return earliest
	} else if t.After(latest) {
		return latest
	}
	return t
}

// Time returns an instant as SQL, rounded up to the microseconds that calls are kept in.
func Time(t time.Time) string {
	return fmt.Sprintf("fromUnixTimestamp64Micro(toInt64(%d), 'UTC')", clamp(t).Add(time.Microsecond-1).UnixMicro())
}

// grains gives the start of the period that holds a bucket, in a zone. An hour that daylight saving repeats is two periods.
var grains = map[string]string{
	"hour":  "bucket - 60 * toMinute(bucket, %[1]s)",
	"day":   "toStartOfDay(bucket, %[1]s)",
	"week":  "toDateTime(toMonday(bucket, %[1]s), %[1]s)",
	"month": "toDateTime(toStartOfMonth(bucket, %[1]s), %[1]s)",
}
