package providers

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// bolnaExecution is the record that Bolna sends whole at each change. Its times are in UTC.
type bolnaExecution struct {
	ID               scalar            `json:"id"`
	Status           scalar            `json:"status"`
	AgentID          scalar            `json:"agent_id"`
	BatchID          scalar            `json:"batch_id"`
	CampaignID       scalar            `json:"campaign_id"`
	CreatedAt        scalar            `json:"created_at"`
	InitiatedAt      scalar            `json:"initiated_at"`
	UpdatedAt        scalar            `json:"updated_at"`
	Duration         scalar            `json:"conversation_duration"`
	ConversationTime scalar            `json:"conversation_time"`
	TotalCost        scalar            `json:"total_cost"`
	Costs            map[string]scalar `json:"cost_breakdown"`
	Voicemail        scalar            `json:"answered_by_voice_mail"`
	Transcript       scalar            `json:"transcript"`
	Summary          scalar            `json:"summary"`
	Error            scalar            `json:"error_message"`
	Extracted        jsontext.Value    `json:"extracted_data"`
	AgentExtraction  jsontext.Value    `json:"agent_extraction"`
	CustomExtraction jsontext.Value    `json:"custom_extractions"`
	RetryCount       scalar            `json:"retry_count"`
	RetryHistory     []struct {
		Attempt scalar `json:"attempt"`
		Status  scalar `json:"status"`
		At      scalar `json:"at"`
	} `json:"retry_history"`
	Usage struct {
		Language scalar `json:"transcriber_language"`
	} `json:"usage_breakdown"`
	Telephony struct {
		Duration     scalar `json:"duration"`
		From         scalar `json:"from_number"`
		To           scalar `json:"to_number"`
		RecordingURL scalar `json:"recording_url"`
		CallID       scalar `json:"provider_call_id"`
		CallType     scalar `json:"call_type"`
		Provider     scalar `json:"provider"`
		HangupBy     scalar `json:"hangup_by"`
		HangupReason scalar `json:"hangup_reason"`
		Ring         scalar `json:"ring_duration"`
		DialDelay    scalar `json:"post_dial_delay"`
	} `json:"telephony_data"`
	Transfer struct {
		Status scalar `json:"status"`
	} `json:"transfer_call_data"`
	Latency struct {
		FirstAudio  scalar     `json:"time_to_first_audio"`
		Transcriber bolnaStage `json:"transcriber"`
		LLM         bolnaStage `json:"llm"`
		Synthesizer bolnaStage `json:"synthesizer"`
	} `json:"latency_data"`
}

type bolnaStage struct {
	Turns []struct {
		Turn       scalar `json:"turn"`
		FirstToken scalar `json:"time_to_first_token"`
		Partials   []struct {
			Latency scalar `json:"audio_to_text_latency"`
		} `json:"turn_latency"`
	} `json:"turns"`
}

// waits returns the stage's latency by the number of the user's turn, from 1.
func (s bolnaStage) waits() map[int]float64 {
	waits := map[int]float64{}
	for _, t := range s.Turns {
		wait := t.FirstToken
		if len(t.Partials) > 0 {
			wait = t.Partials[len(t.Partials)-1].Latency
		}
		if n := int(t.Turn.amount()); waits[n] == 0 {
			waits[n] = wait.amount()
		}
	}
	return waits
}

var bolnaStatuses = map[string]pb.Status{
	"scheduled": pb.Status_QUEUED, "queued": pb.Status_QUEUED, "rescheduled": pb.Status_QUEUED,
	"initiated": pb.Status_DIALING, "ringing": pb.Status_RINGING, "in-progress": pb.Status_IN_PROGRESS,
	"call-disconnected": pb.Status_TRANSCRIBING, "completed": pb.Status_COMPLETED,
	"busy": pb.Status_BUSY, "no-answer": pb.Status_NO_ANSWER,
	"canceled": pb.Status_CANCELED, "cancelled": pb.Status_CANCELED, "stopped": pb.Status_CANCELED,
	"failed": pb.Status_FAILED, "error": pb.Status_FAILED, "balance-low": pb.Status_FAILED,
}

var bolnaCosts = map[string]string{
	"llm": "llm", "network": "telephony", "platform": "platform", "synthesizer": "tts", "transcriber": "stt", "transfer_cost": "transfer",
}

// maxRedials is far above the 3 that Bolna allows.
const maxRedials = 100

func decodeBolna(d *draft, payload []byte) error {
	var e bolnaExecution
	if err := parseJSON(payload, &e); err != nil {
		return err
	}
	if e.ID == "" || e.Status == "" {
		return missing("id and status")
	}
	line := e.Telephony
	d.CallId, d.ProviderCallId = string(e.ID), string(line.CallID)
	d.From, d.To, d.Direction = string(line.From), string(line.To), direction(line.CallType)
	d.Agent, d.Campaign, d.Language = string(e.AgentID), string(cmp.Or(e.CampaignID, e.BatchID)), string(e.Usage.Language)
	d.label("carrier", line.Provider)
	d.at = d.utc(cmp.Or(e.UpdatedAt, e.CreatedAt))
	d.Status = d.status(bolnaStatuses, e.Status)
	e.attempts(d)
	if d.Status != pb.Status_STATUS_UNSPECIFIED && d.Status < pb.Status_IN_PROGRESS {
		return nil // after a redial, the rest of the record can still describe the attempt before
	}

	stated := cmp.Or(e.Duration, e.ConversationTime, line.Duration)
	if d.Status != pb.Status_BUSY && d.Status != pb.Status_NO_ANSWER {
		d.talked(stated.amount())
	}
	if d.Status == pb.Status_COMPLETED && stated != "" && stated.amount() == 0 {
		if d.talked(line.Duration.amount()); d.TalkSeconds == nil {
			d.Status = pb.Status_NO_ANSWER // Bolna calls a declined call completed
		}
	}
	if call.IsOutcome(d.Status) {
		d.EndReason = string(cmp.Or(line.HangupReason, e.Status))
	}
	if e.Voicemail == "true" {
		d.AnsweredBy = pb.AnsweredBy_MACHINE
	}
	d.Summary, d.RecordingUrl = string(e.Summary), string(line.RecordingURL)
	d.event("error", string(e.Error), time.Time{})
	d.total(e.TotalCost, cents)
	for theirs, ours := range bolnaCosts {
		d.part(ours, e.Costs[theirs], cents)
	}
	d.label("hangup_by", line.HangupBy)
	d.label("transfer_status", e.Transfer.Status)
	d.figure("first_audio_ms", e.Latency.FirstAudio)
	d.figure("ring_seconds", line.Ring)
	d.figure("post_dial_delay_seconds", line.DialDelay)
	d.extract(e.AgentExtraction)
	d.extract(e.CustomExtraction)
	d.extract(e.Extracted)
	e.conversation(d)
	return nil
}

// attempts makes each redial, which keeps the execution's id, an attempt of its own.
func (e *bolnaExecution) attempts(d *draft) {
	d.Attempt = 1 + uint32(min(e.RetryCount.amount(), maxRedials))
	if d.Attempt == 1 {
		d.mark(pb.Status_STATUS_UNSPECIFIED, d.utc(e.CreatedAt))
		d.began(d.utc(e.InitiatedAt))
	}
	for _, past := range e.RetryHistory[:min(len(e.RetryHistory), maxRedials)] {
		n, status, at := past.Attempt.amount(), bolnaStatuses[past.Status.lower()], d.utc(past.At)
		if n < 1 || n >= float64(d.Attempt) || !call.IsOutcome(status) || at.IsZero() {
			continue
		}
		r := &pb.Report{
			Attempt: uint32(n), At: stamp(at), Status: status, Provider: d.Provider,
			Direction: d.Direction, From: d.From, To: d.To, Agent: d.Agent, Campaign: d.Campaign,
		}
		fit(r)
		d.marks = append(d.marks, r)
	}
}

// conversation keeps the transcript, and splits it into turns to carry the latencies.
func (e *bolnaExecution) conversation(d *draft) {
	d.Transcript = string(e.Transcript)
	role, start, offset := "", 0, 0
	flush := func() {
		if role != "" {
			d.say(role, e.Transcript[start:offset], time.Time{})
		}
	}
	for line := range strings.Lines(d.Transcript) {
		if speaker, _, ok := strings.Cut(line, ":"); ok && (speaker == "assistant" || speaker == "user") {
			flush()
			role, start = strings.Replace(speaker, "assistant", "agent", 1), offset+len(speaker)+1
		}
		offset += len(line)
	}
	flush()

	stt, llm, tts := e.Latency.Transcriber.waits(), e.Latency.LLM.waits(), e.Latency.Synthesizer.waits()
	for i, turn := range d.replies() {
		n := i + 1
		turn.SttMs, turn.LlmMs, turn.TtsMs = milliseconds(stt[n]), milliseconds(llm[n]), milliseconds(tts[n])
		if turn.LlmMs != nil && turn.TtsMs != nil {
			turn.LatencyMs = milliseconds(math.Round(stt[n] + llm[n] + tts[n]))
		}
	}
}
