package workload

import (
	"container/heap"
	"iter"
	"time"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A Send is one sending of one report.
type Send struct {
	Call *Call
	// Index is the report's place among its call's.
	Index int
}

// At is when it is sent.
func (s Send) At() time.Time { return s.Call.SentAt(s.Index) }

// Report builds the report.
func (s Send) Report() *pb.Report { return s.Call.Report(s.Index) }

// Last reports whether the call sends nothing after this.
func (s Send) Last() bool { return s.Index == s.Call.Len()-1 }

// Stream gives the reports of calls 0 to calls-1 in the order sent.
func (g *Generator) Stream(calls int) iter.Seq[Send] {
	return Merge(func(yield func(*Call) bool) {
		for n := 0; n < calls && yield(g.Call(n)); n++ {
		}
	})
}

// Merge gives the reports of calls, which come in the order queued, in the order sent. It holds only
// the calls that are live at one time.
func Merge(calls iter.Seq[*Call]) iter.Seq[Send] {
	return func(yield func(Send) bool) {
		var live sends
		sendNext := func() bool {
			next := live[0].Send
			if next.Last() {
				heap.Pop(&live)
			} else {
				live[0] = pendingOf(Send{next.Call, next.Index + 1})
				heap.Fix(&live, 0)
			}
			return yield(next)
		}
		for c := range calls {
			first := pendingOf(Send{Call: c})
			for len(live) > 0 && live[0].at <= first.at {
				if !sendNext() {
					return
				}
			}
			heap.Push(&live, first)
		}
		for len(live) > 0 && sendNext() {
		}
	}
}

type pending struct {
	Send
	at int64
}

func pendingOf(s Send) pending { return pending{s, s.At().UnixNano()} }

// sends is a heap of each live call's next report.
type sends []pending

func (s sends) Len() int           { return len(s) }
func (s sends) Less(i, j int) bool { return s[i].at < s[j].at }
func (s sends) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }
func (s *sends) Push(p any)        { *s = append(*s, p.(pending)) }

func (s *sends) Pop() any {
	*s = (*s)[:len(*s)-1]
	return nil
}
