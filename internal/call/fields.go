package call

import (
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A slot numbers one field of a call. The numbers are part of the stored format: never reuse one.
type slot uint8

// The slots that hold something other than plain text. TextFields lists the others.
const (
	slotDirection slot = iota + 1
	slotAnsweredBy
	slotTalk
	slotBilled
	slotCost
	slotConfig
	slotTimeout
	slotOverride
	slotVoid
	// These hold when a whole collection was last cleared.
	slotLabelsCleared
	slotNumbersCleared
	slotCostsCleared
	slotTurnsCleared
	// These hold the pseudonym of a party who was erased.
	slotErasedFrom
	slotErasedTo

	slotFrom       slot = 17
	slotTo         slot = 18
	slotRecording  slot = 29
	slotSummary    slot = 30
	slotTranscript slot = 31
	scalarSlots         = 32
)

// The slots that hold a collection, with one value for each key.
const (
	slotLabels slot = iota + 56
	slotNumbers
	slotCosts
	slotTurns
	slotEvents
	slotsEnd

	collections = int(slotsEnd - slotLabels)
)

// place is where a collection stands among the collections.
func (in slot) place() int { return int(in - slotLabels) }

// A TextField is a field that passes unchanged from a report to its call and to a column.
type TextField struct {
	Name   string
	Column string
	// Of points at the field in a call.
	Of func(*pb.Call) *string

	in    func(*pb.Report) *string
	slot  slot
	limit int
}

// TextFields is the one list of them: validation, the fold, the columns and filters all read it.
var TextFields = []TextField{
	{"end_reason", "end_reason", func(c *pb.Call) *string { return &c.EndReason }, func(r *pb.Report) *string { return &r.EndReason }, 16, MaxIDBytes},
	{"from", "from_number", func(c *pb.Call) *string { return &c.From }, func(r *pb.Report) *string { return &r.From }, slotFrom, MaxIDBytes},
	{"to", "to_number", func(c *pb.Call) *string { return &c.To }, func(r *pb.Report) *string { return &r.To }, slotTo, MaxIDBytes},
	{"provider", "provider", func(c *pb.Call) *string { return &c.Provider }, func(r *pb.Report) *string { return &r.Provider }, 19, MaxIDBytes},
	{"provider_call_id", "provider_call_id", func(c *pb.Call) *string { return &c.ProviderCallId }, func(r *pb.Report) *string { return &r.ProviderCallId }, 20, MaxIDBytes},
	{"parent_call_id", "parent_call_id", func(c *pb.Call) *string { return &c.ParentCallId }, func(r *pb.Report) *string { return &r.ParentCallId }, 21, MaxIDBytes},
	{"agent", "agent", func(c *pb.Call) *string { return &c.Agent }, func(r *pb.Report) *string { return &r.Agent }, 22, MaxIDBytes},
	{"agent_version", "agent_version", func(c *pb.Call) *string { return &c.AgentVersion }, func(r *pb.Report) *string { return &r.AgentVersion }, 23, MaxIDBytes},
	{"campaign", "campaign", func(c *pb.Call) *string { return &c.Campaign }, func(r *pb.Report) *string { return &r.Campaign }, 24, MaxIDBytes},
	{"region", "region", func(c *pb.Call) *string { return &c.Region }, func(r *pb.Report) *string { return &r.Region }, 25, MaxIDBytes},
	{"language", "language", func(c *pb.Call) *string { return &c.Language }, func(r *pb.Report) *string { return &r.Language }, 26, MaxIDBytes},
	{"disposition", "disposition", func(c *pb.Call) *string { return &c.Disposition }, func(r *pb.Report) *string { return &r.Disposition }, 27, MaxIDBytes},
	{"currency", "currency", func(c *pb.Call) *string { return &c.Currency }, func(r *pb.Report) *string { return &r.Currency }, 28, MaxIDBytes},
	{"recording_url", "recording_url", func(c *pb.Call) *string { return &c.RecordingUrl }, func(r *pb.Report) *string { return &r.RecordingUrl }, slotRecording, MaxURLBytes},
	{"summary", "summary", func(c *pb.Call) *string { return &c.Summary }, func(r *pb.Report) *string { return &r.Summary }, slotSummary, 3 * MaxReportBytes},
	{"transcript", "transcript", func(c *pb.Call) *string { return &c.Transcript }, func(r *pb.Report) *string { return &r.Transcript }, slotTranscript, 3 * MaxReportBytes},
}

// textBySlot finds a slot's TextField; it is nil for the other slots.
var textBySlot = func() (bySlot [scalarSlots]*TextField) {
	for i := range TextFields {
		bySlot[TextFields[i].slot] = &TextFields[i]
	}
	return bySlot
}()

// clearable maps each name that `clear` takes to its slot.
var clearable = func() map[string]slot {
	names := map[string]slot{
		"direction": slotDirection, "answered_by": slotAnsweredBy, "talk_seconds": slotTalk,
		"billed_seconds": slotBilled, "cost": slotCost, "agent_config": slotConfig,
		"timeout_seconds": slotTimeout, "status_override": slotOverride, "void": slotVoid,
		"labels": slotLabelsCleared, "numbers": slotNumbersCleared, "costs": slotCostsCleared, "turns": slotTurnsCleared,
	}
	for _, f := range TextFields {
		names[f.Name] = f.slot
	}
	return names
}()

// keyed maps the prefix of a name such as "labels.plan" to its collection.
var keyed = map[string]slot{"labels": slotLabels, "numbers": slotNumbers, "costs": slotCosts}

// IsOutcome reports whether a report can end a call with this status.
func IsOutcome(s pb.Status) bool { return s >= pb.Status_COMPLETED && s <= pb.Status_FAILED }

// Final reports whether a call in this status waits for nothing more.
func Final(s pb.Status) bool { return s >= pb.Status_COMPLETED }
