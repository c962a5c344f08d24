package workload

import (
	_ "embed"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// The demo holds two things to find: the region IN-WB connects half as often as the others (see places),
// and callers are interested more often with betterVersion.
const (
	betterVersion                  = "v2"
	interestShare, betterInterest  = 0.22, 0.36
	voicemailShare, wrongShare     = 0.12, 0.05
	callbackShare                  = 0.2
	voicemail, interested, refused = "voicemail", "interested", "not_interested"
)

//go:embed demo.json
var demoJSON []byte

// A play holds what is said on the demo's calls. Lines alternate between the agent and the user.
type play struct {
	Agents map[string]struct {
		Prompt    string
		Campaigns []string
	}
	Summaries map[string]string
	Languages map[string]struct {
		// Openings are by agent, and Endings by disposition. Questions are pairs that can come in between.
		Openings, Endings map[string][]string
		Questions         [][2]string
	}
}

var demoPlay = sync.OnceValue(func() (p play) {
	if err := json.Unmarshal(demoJSON, &p); err != nil {
		panic(err) // the file is embedded
	}
	return p
})

var demoAgents = sync.OnceValue(func() (list []agent) {
	for _, name := range []string{"renewals", "upgrades", "bookings"} {
		part := demoPlay().Agents[name]
		for _, version := range []string{"v1", betterVersion} {
			a, prompt := agent{name: name, version: version, campaigns: part.Campaigns}, part.Prompt
			if version == betterVersion {
				prompt += " Say what the customer gains before you name a price, and ask one question at a time."
			}
			a.config = configOf(a, prompt)
			list = append(list, a)
		}
	}
	return list
})

// stage fits an answered call to the lines that there are.
func (c *Call) stage(r *rand.Rand) {
	interest := interestShare
	if c.agent.version == betterVersion {
		interest = betterInterest
	}
	switch who, mood := r.Float64(), r.Float64(); {
	case who < voicemailShare:
		c.disposition, c.machine = voicemail, true
	case who < voicemailShare+wrongShare:
		c.disposition = "wrong_number"
	case mood < interest:
		c.disposition = interested
	case mood < interest+callbackShare:
		c.disposition = "callback"
	default:
		c.disposition = refused
	}
	c.turns = len(c.lines())
	c.talk = time.Duration(c.turns)*c.g.spec.TurnEvery + time.Duration(1000+r.IntN(5000))*time.Millisecond
}

// lines returns all that is said on a call of the demo.
func (c *Call) lines() []string {
	language := demoPlay().Languages[c.place.language]
	opening, ending := language.Openings[c.agent.name], language.Endings[c.disposition]
	lines := append([]string(nil), opening...)
	switch c.disposition {
	case voicemail:
		return ending
	case interested, refused:
		r := c.random(maxTurns + 1)
		for _, i := range r.Perm(len(language.Questions))[r.IntN(len(language.Questions)):] {
			lines = append(lines, language.Questions[i][:]...)
		}
	}
	return append(lines, ending...)
}

func (c *Call) speak(r *rand.Rand, t *pb.Turn) {
	index := int(t.GetIndex())
	t.Text, t.At = c.lines()[index], c.stamp(c.turnAt(index))
	if t.LatencyMs != nil {
		stt, tts := float64(80+r.IntN(80)), float64(90+r.IntN(90))
		t.SttMs, t.TtsMs, t.LlmMs = &stt, &tts, new(*t.LatencyMs-stt-tts)
	}
}

// review returns what post-processing finds out about an answered call of the demo.
func (c *Call) review() (by pb.AnsweredBy, summary string, numbers map[string]float64) {
	if !c.g.spec.Demo {
		return 0, "", nil
	}
	summary = strings.ReplaceAll(demoPlay().Summaries[c.disposition], "{campaign}", c.campaign)
	if c.machine {
		return pb.AnsweredBy_MACHINE, summary, nil
	}
	if c.disposition == interested {
		numbers = map[string]float64{"order_value": float64(10 + c.contact%18*5)}
	}
	return pb.AnsweredBy_HUMAN, summary, numbers
}
