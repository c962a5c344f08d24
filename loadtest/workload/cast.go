package workload

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/types/known/structpb"
)

const (
	wordsATurn = 14
	// vocabulary is large and drawn from evenly, so that compression flatters nobody.
	vocabulary  = 20_000
	configBytes = 4096
)

type place struct {
	region, language string
	script           *script
	// reach scales the answer rate in the demo.
	reach float64
}

// A third of the places write in Devanagari or Tamil.
var places = []place{
	{"IN-MH", "en", latin, 1.1}, {"IN-MH", "hi", devanagari, 1.1}, {"IN-DL", "en", latin, 1.05},
	{"IN-UP", "hi", devanagari, 1}, {"IN-KA", "en", latin, 1.1}, {"IN-TG", "en", latin, 1},
	{"IN-TN", "ta", tamil, 1.05}, {"IN-GJ", "en", latin, 1}, {"IN-WB", "en", latin, 0.5},
}

var (
	providers    = []string{"twilio", "plivo", "exotel"}
	dispositions = []string{"interested", "not_interested", "not_interested", "callback", "wrong_number"}
	labels       = [3]struct {
		name   string
		values []string
	}{
		{"plan", []string{"free", "plus", "pro"}},
		{"source", []string{"website", "referral", "store", "advert"}},
		{"segment", []string{"new", "returning", "lapsed"}},
	}
)

// An agent is one version of one agent.
type agent struct {
	name, version string
	campaigns     []string
	config        *structpb.Struct
}

var agents = sync.OnceValue(func() (list []agent) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, name := range strings.Fields("renewals reminders collections surveys onboarding delivery upgrades bookings winback screening") {
		for version := range 5 {
			a := agent{name: name, version: "v" + strconv.Itoa(version+1), campaigns: []string{name + "-weekly", name + "-monthly", name + "-trial"}}
			a.config = configOf(a, latin.sentence(r, configBytes)[:configBytes-configOverhead])
			list = append(list, a)
		}
	}
	return list
})

// configOverhead is about what configOf puts around the prompt, in bytes of JSON.
const configOverhead = 430

func configOf(a agent, prompt string) *structpb.Struct {
	tool := func(name string) any {
		return map[string]any{"name": name, "url": "https://tools.example.com/" + name, "timeout_ms": 3000}
	}
	config, err := structpb.NewStruct(map[string]any{
		"name": a.name, "version": a.version, "prompt": prompt, "max_seconds": 900,
		"llm":   map[string]any{"model": "chat-small", "temperature": 0.3, "max_tokens": 200},
		"voice": map[string]any{"id": "warm-2", "speed": 1.05},
		"stt":   map[string]any{"model": "phone", "endpointing_ms": 300},
		"tools": []any{tool("look_up"), tool("book_callback")},
	})
	if err != nil {
		panic(err) // only for a type that JSON lacks
	}
	return config
}

// A script makes up words from the letters of one writing system.
type script struct{ words func() []string }

var (
	latin      = newScript("b c d f g h j k l m n p r s t v w y", "a e i o u an er is")
	devanagari = newScript("क ख ग च ज ट ड त द न प ब म य र ल व श स ह", "ा ि ी ु े ो ं _ _ _")
	tamil      = newScript("க ச ட த ந ப ம ய ர ல வ ழ ள ற ன", "ா ி ீ ு ெ ை ் _ _ _")
)

// newScript takes the two halves of a syllable. The vowel "_" is the one that is not written.
func newScript(consonants, vowels string) *script {
	return &script{sync.OnceValue(func() []string {
		first, second := strings.Fields(consonants), strings.Fields(vowels)
		r := rand.New(rand.NewPCG(2, 2))
		words := make([]string, vocabulary)
		for i := range words {
			for range 2 + r.IntN(2) {
				words[i] += pick(r, first) + strings.TrimPrefix(pick(r, second), "_")
			}
		}
		return words
	})}
}

func (s *script) sentence(r *rand.Rand, length int) string {
	words := s.words()
	b := make([]byte, 0, 256)
	for range length {
		b = append(append(b, pick(r, words)...), ' ')
	}
	return string(b[:len(b)-1])
}
