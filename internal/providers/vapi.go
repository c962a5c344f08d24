package providers

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// vapiMessage leaves out the nested call's status, which is stale. Older accounts send what is now
// under artifact and analysis at the top as well, or only there.
type vapiMessage struct {
	vapiArtifact
	Type      scalar            `json:"type"`
	Timestamp scalar            `json:"timestamp"`
	Status    scalar            `json:"status"`
	Reason    scalar            `json:"endedReason"`
	StartedAt scalar            `json:"startedAt"`
	EndedAt   scalar            `json:"endedAt"`
	Seconds   scalar            `json:"durationSeconds"`
	Cost      scalar            `json:"cost"`
	Costs     map[string]scalar `json:"costBreakdown"`
	CostList  []struct {
		Type scalar `json:"type"`
		Cost scalar `json:"cost"`
	} `json:"costs"`
	Summary     scalar        `json:"summary"`
	Artifact    vapiArtifact  `json:"artifact"`
	Assistant   vapiAssistant `json:"assistant"`
	Version     scalar        `json:"assistantVersion"`
	Customer    vapiParty     `json:"customer"`
	PhoneNumber vapiParty     `json:"phoneNumber"`
	Analysis    struct {
		Summary    scalar         `json:"summary"`
		Success    scalar         `json:"successEvaluation"`
		Structured jsontext.Value `json:"structuredData"`
	} `json:"analysis"`
	Call struct {
		ID          scalar         `json:"id"`
		Type        scalar         `json:"type"`
		CreatedAt   scalar         `json:"createdAt"`
		AssistantID scalar         `json:"assistantId"`
		SquadID     scalar         `json:"squadId"`
		WorkflowID  scalar         `json:"workflowId"`
		CampaignID  scalar         `json:"campaignId"`
		Carrier     scalar         `json:"phoneCallProvider"`
		CarrierID   scalar         `json:"phoneCallProviderId"`
		Customer    vapiParty      `json:"customer"`
		PhoneNumber vapiParty      `json:"phoneNumber"`
		Metadata    jsontext.Value `json:"metadata"`
		Overrides   struct {
			Metadata jsontext.Value `json:"metadata"`
		} `json:"assistantOverrides"`
		Transport struct {
			CallSid scalar `json:"callSid"`
		} `json:"transport"`
	} `json:"call"`
}

type vapiParty struct {
	Number scalar `json:"number"`
	// Twilio is the number of a line that the call's request brought along.
	Twilio scalar `json:"twilioPhoneNumber"`
}

type vapiArtifact struct {
	Transcript   scalar `json:"transcript"`
	RecordingURL scalar `json:"recordingUrl"`
	Recording    struct {
		StereoURL scalar `json:"stereoUrl"`
		Mono      struct {
			CombinedURL scalar `json:"combinedUrl"`
		} `json:"mono"`
	} `json:"recording"`
	Messages []struct {
		Role      scalar `json:"role"`
		Message   scalar `json:"message"`
		Time      scalar `json:"time"`
		ToolCalls []struct {
			Function struct {
				Name scalar `json:"name"`
			} `json:"function"`
		} `json:"toolCalls"`
	} `json:"messages"`
	Outputs map[string]struct {
		Name   scalar         `json:"name"`
		Result jsontext.Value `json:"result"`
	} `json:"structuredOutputs"`
	Performance struct {
		Turns []struct {
			Total       scalar `json:"turnLatency"`
			Transcriber scalar `json:"transcriberLatency"`
			Model       scalar `json:"modelLatency"`
			Voice       scalar `json:"voiceLatency"`
		} `json:"turnLatencies"`
	} `json:"performanceMetrics"`
}

// vapiAssistant names the settings that are kept. The rest can hold the customer's credentials.
type vapiAssistant struct {
	ID          scalar            `json:"id"`
	Name        scalar            `json:"name"`
	Model       map[string]scalar `json:"model"`
	Voice       map[string]scalar `json:"voice"`
	Transcriber map[string]scalar `json:"transcriber"`
}

func (a *vapiAssistant) config() *structpb.Struct {
	fields := map[string]*structpb.Value{}
	for name, value := range map[string]scalar{
		"llm_provider": a.Model["provider"], "llm_model": a.Model["model"],
		"tts_provider": a.Voice["provider"], "tts_model": a.Voice["model"], "voice": a.Voice["voiceId"],
		"stt_provider": a.Transcriber["provider"], "stt_model": a.Transcriber["model"],
	} {
		if value != "" {
			fields[name] = structpb.NewStringValue(clip(string(value), call.MaxIDBytes))
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return &structpb.Struct{Fields: fields}
}

var vapiStatuses = map[string]pb.Status{
	"scheduled": pb.Status_QUEUED, "queued": pb.Status_QUEUED, "ringing": pb.Status_RINGING,
	"in-progress": pb.Status_IN_PROGRESS, "forwarding": pb.Status_IN_PROGRESS,
}

var vapiEndings = map[scalar]ending{
	"hangup": endedNormally, "assistant-said-end-call-phrase": endedNormally, "assistant-forwarded-call": endedNormally,
	"exceeded-max-duration": endedNormally, "silence-timed-out": endedNormally, "vonage-completed": endedNormally,
	"call.in-progress.twilio-completed-call": endedNormally, "call.in-progress.sip-completed-call": endedNormally,
	"call.forwarding.operator-busy": endedNormally, "call.forwarding.no-answer": endedNormally,
	"call.ending.hook-executed-say": endedNormally, "call.ending.hook-executed-transfer": endedNormally,
	"voicemail": endedMachine, "customer-busy": endedBusy, "vonage-rejected": endedBusy,
	"customer-did-not-answer": endedNoAnswer,
	"call.in-progress.error-providerfault-outbound-sip-408-request-timeout":         endedNoAnswer,
	"call.in-progress.error-providerfault-outbound-sip-480-temporarily-unavailable": endedNoAnswer,
	"manually-canceled": endedCanceled, "scheduled-call-deleted": endedCanceled, "call-deleted": endedCanceled,
	"call.ringing.sip-inbound-caller-hungup-before-call-connect": endedCanceled,
	"call.ringing.hook-executed-say":                             endedCanceled, "call.ringing.hook-executed-transfer": endedCanceled,
	"assistant-request-returned-forwarding-phone-number": endedCanceled,
	"worker-shutdown": endedBroken, "vonage-disconnected": endedBroken, "assistant-join-timed-out": endedBroken,
	"phone-call-provider-closed-websocket": endedBroken, "customer-did-not-give-microphone-permission": endedNoLine,
	"twilio-reported-customer-misdialed": endedNoLine, "phone-call-provider-bypass-enabled-but-no-call-received": endedNoLine,
}

// vapiFamilies covers the hundreds of other reasons by a part of their name. The first match counts.
var vapiFamilies = []struct {
	part string
	ending
}{
	{"failed-to-connect", endedNoLine}, {"outbound-sip-", endedNoLine}, {"call.start.", endedNoLine},
	{"error", endedBroken}, {"-failed", endedBroken}, {"assistant-request-", endedBroken}, {"assistant-not-", endedBroken},
	{"customer-ended-call", endedNormally}, {"assistant-ended-call", endedNormally},
}

func (m *vapiMessage) ending(d *draft) ending {
	d.EndReason = string(m.Reason)
	if how, ok := vapiEndings[m.Reason]; ok {
		return how
	}
	for _, family := range vapiFamilies {
		if strings.Contains(d.EndReason, family.part) {
			return family.ending
		}
	}
	d.unknown("reason", m.Reason)
	return endedSomehow
}

func decodeVapi(d *draft, payload []byte) error {
	var body struct {
		Message vapiMessage `json:"message"`
	}
	if err := parseJSON(payload, &body); err != nil {
		return err
	}
	m := &body.Message
	c := &m.Call
	switch {
	case m.Type == "":
		return missing("message.type")
	case m.Type != "status-update" && m.Type != "end-of-call-report":
		return errNotCallState
	case c.ID == "":
		return missing("message.call.id")
	}
	d.CallId, d.ProviderCallId = string(c.ID), string(cmp.Or(c.CarrierID, c.Transport.CallSid))
	d.Direction = direction(c.Type)
	d.From, d.To = string(cmp.Or(m.PhoneNumber.Number, c.PhoneNumber.Twilio)), string(cmp.Or(m.Customer.Number, c.Customer.Number))
	if d.Direction == pb.Direction_INBOUND {
		d.From, d.To = d.To, d.From
	}
	d.Agent, d.AgentVersion = string(cmp.Or(c.AssistantID, c.SquadID, c.WorkflowID, m.Assistant.ID, m.Assistant.Name)), string(m.Version)
	d.Campaign, d.Language = string(c.CampaignID), string(m.Assistant.Transcriber["language"])
	d.label("agent_name", m.Assistant.Name)
	d.label("carrier", c.Carrier)
	d.at = d.utc(cmp.Or(m.Timestamp, m.EndedAt))
	d.mark(pb.Status_STATUS_UNSPECIFIED, d.utc(c.CreatedAt))

	switch {
	case m.Type == "end-of-call-report":
		m.report(d)
	case m.Status != "ended":
		d.Status = d.status(vapiStatuses, m.Status)
	default:
		// The report follows with the figures, and waiting for it saves a write.
		if d.Status = m.ending(d).status; d.Status == pb.Status_COMPLETED {
			d.Status = pb.Status_TRANSCRIBING
		}
	}
	d.extract(c.Overrides.Metadata)
	d.extract(c.Metadata)
	return nil
}

var vapiCosts = map[string]string{"transport": "telephony", "stt": "stt", "llm": "llm", "tts": "tts", "vapi": "platform"}

// vapiCostTypes renames the types of the list of costs, which is all that the API reference promises.
var vapiCostTypes = map[scalar]string{"transport": "telephony", "transcriber": "stt", "model": "llm", "voice": "tts", "vapi": "platform"}

func (m *vapiMessage) report(d *draft) {
	a := &m.Artifact
	d.ended(m.ending(d), d.utc(m.StartedAt), d.utc(m.EndedAt), m.Seconds.amount())
	d.Summary, d.AgentConfig = string(cmp.Or(m.Analysis.Summary, m.Summary)), m.Assistant.config()
	d.RecordingUrl = string(cmp.Or(a.RecordingURL, a.Recording.Mono.CombinedURL, a.Recording.StereoURL, m.RecordingURL))
	d.total(cmp.Or(m.Cost, m.Costs["total"]), whole)
	for theirs, ours := range vapiCosts {
		d.part(ours, m.Costs[theirs], whole)
	}
	if len(m.Costs) == 0 {
		for _, c := range m.CostList {
			d.part(cmp.Or(vapiCostTypes[c.Type], string(c.Type)), c.Cost, whole)
		}
	}
	d.label("successful", m.Analysis.Success)
	d.extract(m.Analysis.Structured)
	for _, id := range slices.Sorted(maps.Keys(a.Outputs)) {
		d.extractValue(string(a.Outputs[id].Name), a.Outputs[id].Result, 0)
	}

	if len(a.Messages) == 0 {
		a.Messages = m.Messages
	}
	for _, said := range a.Messages {
		switch at := d.utc(said.Time); said.Role {
		case "bot", "assistant":
			d.say("agent", said.Message, at)
		case "user":
			d.say("user", said.Message, at)
		case "tool_calls":
			for _, tool := range said.ToolCalls {
				d.event("tool", string(tool.Function.Name), at)
			}
		}
	}
	if len(d.Turns) == 0 {
		d.Transcript = string(cmp.Or(a.Transcript, m.Transcript))
	}
	replies := d.replies()
	for i, wait := range a.Performance.Turns[:min(len(replies), len(a.Performance.Turns))] {
		turn := replies[i]
		turn.LatencyMs, turn.SttMs = milliseconds(wait.Total.amount()), milliseconds(wait.Transcriber.amount())
		turn.LlmMs, turn.TtsMs = milliseconds(wait.Model.amount()), milliseconds(wait.Voice.amount())
	}
}
