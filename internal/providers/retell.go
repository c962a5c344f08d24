package providers

import (
	"cmp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type retellEvent struct {
	Event     scalar     `json:"event"`
	Timestamp scalar     `json:"event_timestamp"`
	Call      retellCall `json:"call"`
}

type retellCall struct {
	ID           scalar            `json:"call_id"`
	Status       scalar            `json:"call_status"`
	AgentID      scalar            `json:"agent_id"`
	AgentName    scalar            `json:"agent_name"`
	AgentVersion scalar            `json:"agent_version"`
	BatchID      scalar            `json:"batch_call_id"`
	From         scalar            `json:"from_number"`
	To           scalar            `json:"to_number"`
	Direction    scalar            `json:"direction"`
	Start        scalar            `json:"start_timestamp"`
	End          scalar            `json:"end_timestamp"`
	DurationMs   scalar            `json:"duration_ms"`
	Reason       scalar            `json:"disconnection_reason"`
	RecordingURL scalar            `json:"recording_url"`
	ScrubbedURL  scalar            `json:"scrubbed_recording_url"`
	Transcript   scalar            `json:"transcript"`
	Utterances   []retellUtterance `json:"transcript_object"`
	WithTools    []struct {
		Role scalar `json:"role"`
		Name scalar `json:"name"`
		// Words is named only because a scalar passes over a list faster than an unknown member does.
		Words scalar `json:"words"`
	} `json:"transcript_with_tool_calls"`
	Metadata  jsontext.Value `json:"metadata"`
	Collected jsontext.Value `json:"collected_dynamic_variables"`
	Telephony struct {
		TwilioSid scalar `json:"twilio_call_sid"`
	} `json:"telephony_identifier"`
	Latency map[string]struct {
		Values []scalar `json:"values"`
	} `json:"latency"`
	Cost struct {
		Combined scalar `json:"combined_cost"`
		Seconds  scalar `json:"total_duration_seconds"`
		Products []struct {
			Product scalar `json:"product"`
			Cost    scalar `json:"cost"`
		} `json:"product_costs"`
	} `json:"call_cost"`
	Analysis struct {
		Summary    scalar         `json:"call_summary"`
		Voicemail  scalar         `json:"in_voicemail"`
		Sentiment  scalar         `json:"user_sentiment"`
		Successful scalar         `json:"call_successful"`
		Custom     jsontext.Value `json:"custom_analysis_data"`
	} `json:"call_analysis"`
}

type retellUtterance struct {
	Role    scalar    `json:"role"`
	Content scalar    `json:"content"`
	Words   firstWord `json:"words"`
}

// firstWord passes over the rest of a list of words, which is most of a long call's payload.
type firstWord struct {
	// offset is in seconds from the start of the call.
	offset scalar
}

func (w *firstWord) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '[' {
		return dec.SkipValue()
	}
	_, err := dec.ReadToken()
	if err == nil && dec.PeekKind() == '{' {
		var word struct {
			Start scalar `json:"start"`
		}
		err = json.UnmarshalDecode(dec, &word)
		w.offset = word.Start
	}
	for err == nil && dec.PeekKind() != ']' {
		_, err = dec.ReadValue()
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	return err
}

var retellEndings = map[scalar]ending{
	"user_hangup": endedNormally, "agent_hangup": endedNormally, "call_transfer": endedNormally,
	"transfer_bridged": endedNormally, "transfer_cancelled": endedNormally, "call_take_over": endedNormally,
	"inactivity": endedNormally, "max_duration_reached": endedNormally,
	"voicemail_reached": endedMachine, "machine_detected": endedMachine, "ivr_reached": endedMachine,
	"dial_busy": endedBusy, "user_declined": endedBusy,
	"dial_no_answer": endedNoAnswer, "registered_call_timeout": endedNoAnswer,
	"manual_stopped": endedCanceled, "scam_detected": endedBroken,
	"dial_failed": endedNoLine, "invalid_destination": endedNoLine, "marked_as_spam": endedNoLine,
	"sip_routing_error": endedNoLine, "telephony_provider_permission_denied": endedNoLine,
	"telephony_provider_unavailable": endedNoLine, "concurrency_limit_reached": endedNoLine,
	"no_concurrency_fallback": endedNoLine, "no_valid_payment": endedNoLine, "error_user_not_joined": endedNoLine,
}

func decodeRetell(d *draft, payload []byte) error {
	var e retellEvent
	if err := parseJSON(payload, &e); err != nil {
		return err
	}
	c := &e.Call
	switch {
	case e.Event == "":
		return missing("event")
	case e.Event != "call_started" && e.Event != "call_ended" && e.Event != "call_analyzed":
		return errNotCallState
	case c.ID == "":
		return missing("call.call_id")
	}
	d.CallId, d.ProviderCallId = string(c.ID), string(c.Telephony.TwilioSid)
	d.From, d.To, d.Direction = string(c.From), string(c.To), direction(c.Direction)
	d.Agent, d.AgentVersion, d.Campaign = string(c.AgentID), string(c.AgentVersion), string(c.BatchID)
	d.label("agent_name", c.AgentName)
	sent, start, end := d.utc(e.Timestamp), d.utc(c.Start), d.utc(c.End)
	if e.Event == "call_started" {
		d.at = cmp.Or(start, sent)
		d.Status = pb.Status_IN_PROGRESS
		d.extract(c.Metadata)
		return nil
	}

	d.at = cmp.Or(sent, end, start)
	if e.Event == "call_analyzed" && sent.IsZero() && !end.IsZero() {
		d.at = end.Add(time.Microsecond) // so that its figures beat those of call_ended
	}
	// An analysis can come while a transferred call goes on.
	if e.Event == "call_ended" || c.Status != "ongoing" && (c.Reason != "" || !end.IsZero()) {
		d.EndReason = string(c.Reason)
		d.ended(c.ending(d), start, end, c.DurationMs.amount()/1000)
	}
	if c.Analysis.Voicemail == "true" {
		d.AnsweredBy = pb.AnsweredBy_MACHINE
	}
	d.Summary, d.RecordingUrl = string(c.Analysis.Summary), string(cmp.Or(c.RecordingURL, c.ScrubbedURL))
	d.BilledSeconds = duration(c.Cost.Seconds.amount())
	d.total(c.Cost.Combined, cents)
	for _, p := range c.Cost.Products {
		d.part(string(p.Product), p.Cost, cents)
	}
	d.label("sentiment", c.Analysis.Sentiment)
	d.label("successful", c.Analysis.Successful)
	d.extract(c.Metadata)
	d.extract(c.Collected)
	d.extract(c.Analysis.Custom)
	c.conversation(d, start, end)
	return nil
}

func (c *retellCall) ending(d *draft) ending {
	how, known := retellEndings[c.Reason]
	if !known && strings.HasPrefix(string(c.Reason), "error_") {
		how, known = endedBroken, true
	}
	if !known {
		d.unknown("reason", c.Reason)
		how = endedSomehow
		if c.Status == "error" || c.Status == "not_connected" {
			how = endedBroken
		}
	}
	if c.Status == "not_connected" {
		how.unreached = true
		if how.status == pb.Status_COMPLETED {
			how.status = pb.Status_NO_ANSWER
		}
	}
	return how
}

func (c *retellCall) conversation(d *draft, start, end time.Time) {
	for _, u := range c.Utterances {
		var at time.Time
		if offset, ok := u.Words.offset.number(); ok && !start.IsZero() {
			at = d.believable(start.Add(span(offset)))
		}
		d.say(clip(string(u.Role), call.MaxIDBytes), u.Content, at)
	}
	if len(d.Turns) == 0 {
		d.Transcript = string(c.Transcript)
	}
	for _, u := range c.WithTools {
		if u.Role == "tool_call_invocation" {
			// Retell does not say when. The end is the same in each payload that repeats the list.
			d.event("tool", string(u.Name), end)
		}
	}
	wait := func(stage string, i int) *float64 {
		if values := c.Latency[stage].Values; i < len(values) {
			return milliseconds(values[i].amount())
		}
		return nil
	}
	for i, turn := range d.replies() {
		turn.LatencyMs, turn.SttMs, turn.LlmMs, turn.TtsMs = wait("e2e", i), wait("asr", i), wait("llm", i), wait("tts", i)
	}
}
