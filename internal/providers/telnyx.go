package providers

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type telnyxEvent struct {
	Data struct {
		Type       scalar        `json:"event_type"`
		OccurredAt scalar        `json:"occurred_at"`
		Payload    telnyxPayload `json:"payload"`
	} `json:"data"`
}

type telnyxPayload struct {
	LegID        scalar            `json:"call_leg_id"`
	SessionID    scalar            `json:"call_session_id"`
	From         scalar            `json:"from"`
	To           scalar            `json:"to"`
	Direction    scalar            `json:"direction"`
	OccurredAt   scalar            `json:"occurred_at"`
	StartTime    scalar            `json:"start_time"`
	EndTime      scalar            `json:"end_time"`
	HangupCause  scalar            `json:"hangup_cause"`
	HangupSource scalar            `json:"hangup_source"`
	SIPCause     scalar            `json:"sip_hangup_cause"`
	Result       scalar            `json:"result"`
	Recordings   map[string]scalar `json:"recording_urls"`
	Public       map[string]scalar `json:"public_recording_urls"`
	Billed       scalar            `json:"billed_duration_secs"`
	TotalCost    scalar            `json:"total_cost"`
	CostParts    []struct {
		Currency scalar `json:"currency"`
	} `json:"cost_parts"`
	AssistantID scalar `json:"assistant_id"`
	Transcript  scalar `json:"transcription_text"`
	Insights    []struct {
		Result jsontext.Value `json:"result"`
	} `json:"results"`
	Quality struct {
		Inbound struct {
			MOS scalar `json:"mos"`
		} `json:"inbound"`
	} `json:"call_quality_stats"`
}

// telnyxCauses holds the causes that settle the outcome by themselves, and sipOutcomes the SIP codes.
var (
	telnyxCauses = map[string]pb.Status{
		"time_limit": pb.Status_COMPLETED, "user_busy": pb.Status_BUSY, "call_rejected": pb.Status_BUSY,
		"no_answer": pb.Status_NO_ANSWER, "timeout": pb.Status_NO_ANSWER,
		"originator_cancel": pb.Status_CANCELED, "not_found": pb.Status_FAILED,
	}
	sipOutcomes = map[scalar]pb.Status{
		"408": pb.Status_NO_ANSWER, "480": pb.Status_NO_ANSWER, "487": pb.Status_CANCELED,
		"486": pb.Status_BUSY, "600": pb.Status_BUSY, "603": pb.Status_BUSY,
	}
)

func decodeTelnyx(d *draft, payload []byte) error {
	var e telnyxEvent
	if err := parseJSON(payload, &e); err != nil {
		return err
	}
	p := &e.Data.Payload
	d.at = d.utc(cmp.Or(e.Data.OccurredAt, p.OccurredAt))
	d.Direction = direction(p.Direction)
	switch e.Data.Type {
	case "":
		return missing("data.event_type")
	case "call.initiated":
		d.Status = pb.Status_DIALING
		if d.Direction == pb.Direction_INBOUND {
			d.Status = pb.Status_RINGING
		}
	case "call.answered":
		d.Status = pb.Status_IN_PROGRESS
	case "call.hangup":
		d.mark(pb.Status_STATUS_UNSPECIFIED, d.utc(p.StartTime))
		d.reach(p.outcome(d), d.utc(p.EndTime))
		d.EndReason = string(p.HangupCause)
		d.label("hangup_by", p.HangupSource)
		d.label("sip_code", p.SIPCause)
		d.figure("mos", p.Quality.Inbound.MOS)
	case "call.machine.detection.ended", "call.machine.premium.detection.ended":
		d.AnsweredBy = answeredBy(p.Result)
	case "call.recording.saved":
		d.RecordingUrl = string(cmp.Or(p.Public["mp3"], p.Public["wav"], p.Recordings["mp3"], p.Recordings["wav"]))
	case "call.recording.transcription.saved":
		d.Transcript = string(p.Transcript)
	case "call.conversation.ended":
		d.Agent = string(p.AssistantID)
	case "call.conversation_insights.generated":
		for _, insight := range p.Insights {
			d.extract(insight.Result)
		}
	case "call.cost":
		d.BilledSeconds = duration(p.Billed.amount())
		if len(p.CostParts) > 0 {
			d.opts.Currency = cmp.Or(Currency(string(p.CostParts[0].Currency)), d.opts.Currency)
		}
		d.part("telephony", p.TotalCost, whole)
	default:
		return errNotCallState
	}
	if p.LegID == "" {
		return missing("data.payload.call_leg_id")
	}
	d.CallId, d.ProviderCallId, d.From, d.To = string(p.LegID), string(p.LegID), string(p.From), string(p.To)
	d.label("call_session_id", p.SessionID)
	return nil
}

// outcome reads a hangup, which does not say whether the call was answered.
func (p *telnyxPayload) outcome(d *draft) pb.Status {
	cause := p.HangupCause.lower()
	if status, ok := telnyxCauses[cause]; ok {
		return status
	}
	normal := cause == "normal_clearing"
	if !normal && cause != "unspecified" {
		d.unknown("reason", p.HangupCause)
	}
	switch status, ok := sipOutcomes[p.SIPCause]; {
	case ok:
		return status
	case normal && p.SIPCause == "200": // only an established call is closed with 200
		return pb.Status_COMPLETED
	case normal && !d.opts.HangupOnly:
		return pb.Status_CANCELED // the fold makes it COMPLETED if the answer is reported too
	case !normal && p.SIPCause.amount() >= 400:
		return pb.Status_FAILED
	}
	return pb.Status_TRANSCRIBING
}
