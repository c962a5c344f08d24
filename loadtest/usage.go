package loadtest

import (
	"math"
	"os"

	"github.com/prometheus/procfs"
)

// CPU holds the processor seconds that each process used, with its children. It is zero without /proc.
type CPU struct {
	Server     float64 `json:"server"`
	Postgres   float64 `json:"postgres"`
	Redis      float64 `json:"redis"`
	ClickHouse float64 `json:"clickhouse"`
	// Sender is the load test itself, which also reads the change stream.
	Sender float64 `json:"sender"`
}

// ticksASecond is the unit of times in /proc.
const ticksASecond = 100

// cpuSince returns what has been used beyond an earlier reading.
func (s *site) cpuSince(before CPU, serverPID int) CPU {
	processes, _ := procfs.AllProcs()
	own, family := map[int]float64{}, map[int]float64{}
	for _, p := range processes {
		if stat, err := p.Stat(); err == nil { // it may just have ended
			own[stat.PID] = stat.CPUTime()
			// A child's time moves to its parent when it ends.
			all := stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/ticksASecond
			family[stat.PID] += all
			family[stat.PPID] += all
		}
	}
	less := func(now, before float64) float64 { return math.Round((now-before)*ticksASecond) / ticksASecond }
	return CPU{
		Server: less(own[serverPID], before.Server), Sender: less(own[os.Getpid()], before.Sender),
		Postgres:   less(family[s.stack.Postgres.PID()], before.Postgres),
		Redis:      less(family[s.stack.Redis.PID()], before.Redis),
		ClickHouse: less(family[s.stack.ClickHouse.PID()], before.ClickHouse),
	}
}

// peakMemory returns the most that a process has had resident, or 0 without /proc.
func peakMemory(pid int) int64 {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, _ := p.NewStatus()
	return int64(status.VmHWM)
}
