package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// The columns of Master.csv that are read. The first 16 are always there; cdr.conf adds the others.
const (
	cdrAccount     = 0
	cdrSource      = 1
	cdrDestination = 2
	cdrContext     = 3
	cdrChannel     = 5
	cdrStart       = 9
	cdrAnswer      = 10
	cdrEnd         = 11
	cdrBillsec     = 13
	cdrDisposition = 14
	cdrFixed       = 16
)

// cdrWindow is how many calls wait for further rows. Asterisk writes a call's rows as its channels hang up,
// so they lie within the calls that ended meanwhile.
const cdrWindow = 20_000

// An asteriskCall gathers the rows that share a linkedid.
type asteriskCall struct {
	*draft
	// rank is that of the row which gave the numbers.
	rank int
}

type asteriskReader struct {
	rows  *sampled
	m     *mapper
	calls map[string]*asteriskCall
	queue []*asteriskCall
	ended bool
}

// An asteriskTable is a CSV file whose rows need no header.
type asteriskTable struct{ *csvTable }

func (t asteriskTable) next() (row, error) {
	for {
		r, _, err := t.record()
		switch {
		case err != nil:
			return r, err
		case t.decoration(r.cells) || (len(r.cells) >= cdrFixed && plain(r.cells[cdrBillsec]) == "billsec"):
		case len(r.cells) < cdrFixed:
			return row{}, fault("line", r.line, fmt.Errorf("has %d cells, and a row of Master.csv has at least %d", len(r.cells), cdrFixed))
		default:
			for i := range r.cells {
				r.cells[i] = strings.TrimSpace(r.cells[i])
			}
			return r, nil
		}
	}
}

func (s *Source) readAsterisk(l *lines, m *mapper) error {
	if len(m.chosen) > 0 {
		return errors.New("--map does not apply to --format asterisk, whose columns are fixed; --set does")
	}
	head, err := firstLines(l)
	if err != nil {
		return err
	}
	t := &csvTable{lines: l, header: make([]string, cdrFixed)}
	first := slices.IndexFunc(head, func(line string) bool {
		i := slices.IndexFunc([]byte(separators), func(separator byte) bool {
			cells := splitLine(line, separator)
			return len(cells) >= cdrFixed && cells[cdrStart] != "" // a spreadsheet pads a title with empty cells
		})
		t.separator = separators[max(i, 0)]
		return i >= 0
	})
	if first < 0 {
		return fmt.Errorf("this is not Asterisk's Master.csv, whose rows have at least %d cells", cdrFixed)
	}
	// Lines above it are a title, unless they are broken rows.
	for first > 0 && strings.Count(head[first-1], `"`) > 2 {
		first--
	}
	l.unread(head[first:])
	a := &asteriskReader{rows: sample(asteriskTable{t}), m: m, calls: map[string]*asteriskCall{}}
	for _, r := range a.rows.rows {
		if r.cells != nil {
			m.times.learn(r.cells[cdrStart])
		}
	}
	s.next = a.next
	return nil
}

func (a *asteriskReader) next() (*draft, error) {
	for !a.ended && len(a.queue) <= cdrWindow {
		r, err := a.rows.next()
		if a.ended = errors.Is(err, io.EOF); a.ended {
			break
		} else if err != nil {
			return nil, err
		}
		if err := a.add(r); err != nil {
			return nil, fault("line", r.line, err)
		}
	}
	if len(a.queue) == 0 {
		return nil, io.EOF
	}
	c := a.queue[0]
	a.queue = a.queue[1:]
	delete(a.calls, c.fields.CallId)
	for name, value := range a.m.constants {
		f, _ := fieldNamed(name)
		if err := f.set(a.m, c.draft, cmp.Or(value, " ")); err != nil {
			return nil, fmt.Errorf("--set %s: %w", name, err)
		}
	}
	return c.draft, nil
}

// ids returns a row's uniqueid and linkedid, either of which cdr.conf can leave out. After the fixed
// columns come uniqueid, userfield, and then peeraccount, linkedid and sequence together.
func ids(cells []string) (unique, linked string) {
	extra := cells[cdrFixed:]
	for len(extra) > 2 && extra[len(extra)-1] == "" {
		extra = extra[:len(extra)-1]
	}
	if len(extra) >= 3 {
		linked, extra = extra[len(extra)-2], extra[:len(extra)-3]
	}
	if len(extra) > 0 && !createdAt(extra[0]).IsZero() {
		unique = extra[0]
	}
	return unique, linked
}

// rewrittenID matches an id such as 1706368044.10 once it has been through a spreadsheet as a number.
var rewrittenID = regexp.MustCompile(`^[12]([.,]\d+E\+09|\d{9},\d+|([.,]\d{3}){3}[.,]\d+)$`)

// createdAt reads the Unix time in a channel's id, such as pbx-1706368044.7. It is zero if there is none.
func createdAt(id string) time.Time {
	seconds, _, ok := strings.Cut(id[strings.LastIndexByte(id, '-')+1:], ".")
	n, err := strconv.ParseInt(seconds, 10, 64)
	if !ok || err != nil || len(seconds) != 10 {
		return time.Time{}
	}
	return time.Unix(n, 0)
}

// times reads when a row started, was answered and ended. Without --tz, the zone is the offset between
// the start and the Unix time in the channel's id, taken from the latest row in which the two are moments apart.
func (a *asteriskReader) times(cells []string, id string) (times [3]time.Time, err error) {
	if created := createdAt(id); a.m.opts.Zone == nil && !created.IsZero() {
		utc := a.m.times
		utc.zone = time.UTC
		start, err := utc.parse(cells[cdrStart])
		if err != nil {
			return times, err
		}
		gap := start.Sub(created)
		offset := gap.Round(15 * time.Minute)
		if _, known := a.calls[id]; !known && (gap-offset).Abs() <= time.Minute && offset.Abs() <= 14*time.Hour {
			a.m.times.zone = time.FixedZone("", int(offset.Seconds()))
		}
	}
	for i, cell := range cells[cdrStart : cdrEnd+1] {
		if cdrStart+i == cdrAnswer && (cell == "" || slices.Contains(nullWords, cell)) {
			continue
		}
		if times[i], err = a.m.times.parse(cell); err != nil {
			return times, err
		}
	}
	return times, nil
}

// Of a call's rows that were not answered, the most telling gives its outcome.
var cdrOutcomes = []pb.Status{pb.Status_FAILED, pb.Status_CANCELED, pb.Status_BUSY, pb.Status_NO_ANSWER, pb.Status_COMPLETED}

func (a *asteriskReader) add(r row) error {
	if i := slices.IndexFunc(r.cells[cdrFixed:], rewrittenID.MatchString); i >= 0 {
		return doubtf("the id %.64q has been rewritten by a spreadsheet, which can merge calls; import the file that Asterisk wrote", r.cells[cdrFixed+i])
	}
	if err := cmp.Or(checkDigits(r.cells[cdrSource]), checkDigits(r.cells[cdrDestination])); err != nil {
		return err
	}
	unique, linked := ids(r.cells)
	id := cmp.Or(linked, unique, r.cells[cdrChannel]+"@"+r.cells[cdrStart])
	times, err := a.times(r.cells, id)
	if err != nil {
		return err
	}
	talk, err := a.m.numbers.float(r.cells[cdrBillsec])
	if err != nil {
		return fmt.Errorf("billsec: %w", err)
	}
	status, err := a.m.status(r.cells[cdrDisposition])
	if err != nil {
		return fmt.Errorf("disposition: %w", err)
	}
	if status == pb.Status_COMPLETED && talk <= 0 {
		status = pb.Status_NO_ANSWER // Asterisk picked up only to hang up, or to hand the call on
	}
	c := a.calls[id]
	if c == nil {
		c = &asteriskCall{draft: &draft{line: r.line, started: times[0], status: status, fields: &pb.Report{CallId: id, Provider: "asterisk"}}}
		a.calls[id], a.queue = c, append(a.queue, c)
	}
	c.sum = checksum(c.sum, r)
	if times[0].Before(c.started) {
		c.started = times[0]
	}
	if times[2].After(c.ended) {
		c.ended = times[2]
	}
	if slices.Index(cdrOutcomes, status) > slices.Index(cdrOutcomes, c.status) {
		c.status = status
	}
	// Legs overlap, so the longest stands for the call.
	if status == pb.Status_COMPLETED && talk > c.fields.GetTalkSeconds() {
		c.fields.TalkSeconds, c.reached[pb.Status_IN_PROGRESS] = &talk, times[1]
	}
	// The channel that began the call has the numbers that were really dialed.
	rank := 1
	if unique == id {
		rank = 2
	}
	if rank > c.rank {
		c.rank, c.fields.From, c.fields.To = rank, phoneAsText(r.cells[cdrSource]), phoneAsText(r.cells[cdrDestination])
		c.fields.Labels = map[string]string{"accountcode": r.cells[cdrAccount], "context": r.cells[cdrContext]}
	}
	return nil
}
