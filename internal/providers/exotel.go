package providers

import (
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// exotelCallback matches names loosely, since campaigns write call_sid where calls write CallSid.
type exotelCallback struct {
	CallSid              scalar      `json:",case:ignore"`
	Status               scalar      `json:",case:ignore"`
	EventType            scalar      `json:",case:ignore"`
	DateCreated          scalar      `json:",case:ignore"`
	DateUpdated          scalar      `json:",case:ignore"`
	StartTime            scalar      `json:",case:ignore"`
	EndTime              scalar      `json:",case:ignore"`
	From                 scalar      `json:",case:ignore"`
	To                   scalar      `json:",case:ignore"`
	Number               scalar      `json:",case:ignore"`
	Direction            scalar      `json:",case:ignore"`
	ConversationDuration scalar      `json:",case:ignore"`
	RecordingURL         scalar      `json:",case:ignore"`
	CustomField          scalar      `json:",case:ignore"`
	CampaignSid          scalar      `json:",case:ignore"`
	SmsSid               scalar      `json:",case:ignore"`
	AnsweredBy           scalar      `json:",case:ignore"`
	Legs                 []exotelLeg `json:",case:ignore"`
}

type exotelLeg struct {
	Status         scalar `json:",case:ignore"`
	OnCallDuration scalar `json:",case:ignore"`
	AnsweredBy     scalar `json:",case:ignore"`
}

// exotelForm also reads the Passthru applet that follows a Connect, which has names of its own.
func exotelForm(f form) exotelCallback {
	c := exotelCallback{
		CallSid: f.get("CallSid"), Status: cmp.Or(f.get("DialCallStatus"), f.get("Status")), EventType: f.get("EventType"),
		DateCreated: cmp.Or(f.get("DateCreated"), f.get("Created")), DateUpdated: cmp.Or(f.get("DateUpdated"), f.get("CurrentTime")),
		StartTime: f.get("StartTime"), EndTime: f.get("EndTime"),
		From: cmp.Or(f.get("CallFrom"), f.get("From")), To: cmp.Or(f.get("CallTo"), f.get("To")),
		Direction: f.get("Direction"), ConversationDuration: f.get("ConversationDuration"),
		RecordingURL: f.get("RecordingUrl"), CustomField: f.get("CustomField"), SmsSid: f.get("SmsSid"), AnsweredBy: f.get("AnsweredBy"),
	}
	for i := 0; ; i++ {
		leg := fmt.Sprintf("Legs[%d]", i)
		if f[leg+"[Status]"] == nil && f[leg+"[OnCallDuration]"] == nil {
			return c
		}
		c.Legs = append(c.Legs, exotelLeg{f.get(leg + "[Status]"), f.get(leg + "[OnCallDuration]"), f.get(leg + "[AnsweredBy]")})
		if f["DialCallStatus"] != nil {
			c.ConversationDuration = c.Legs[i].OnCallDuration
		}
	}
}

func decodeExotel(d *draft, payload []byte) error {
	var c exotelCallback
	if jsontext.Value(payload).Kind() != '{' {
		c = exotelForm(parseForm(payload))
	} else if err := parseJSON(payload, &c); err != nil {
		return err
	}
	if cmp.Or(c.CallSid, c.SmsSid, c.CampaignSid) == "" {
		return missing("CallSid")
	}
	// In other events, such as Dial, Status says whether a member of staff is busy or free.
	aboutCall := c.EventType == "" || c.EventType.lower() == "answered" || c.EventType.lower() == "terminal"
	if c.CallSid == "" || !aboutCall || cmp.Or(c.Status, c.AnsweredBy) == "" {
		return errNotCallState
	}
	d.CallId, d.ProviderCallId, d.Campaign = string(c.CallSid), string(c.CallSid), string(c.CampaignSid)
	d.From, d.To, d.Direction = string(c.From), string(cmp.Or(c.To, c.Number)), direction(c.Direction)
	d.RecordingUrl, d.AnsweredBy = string(c.RecordingURL), answeredBy(c.AnsweredBy)
	d.label("custom_field", c.CustomField)
	end := d.local(c.EndTime)
	d.at = cmp.Or(d.local(c.DateUpdated), end)
	d.mark(pb.Status_STATUS_UNSPECIFIED, d.local(c.DateCreated))
	d.began(d.local(c.StartTime))

	// Exotel rings one party and then the other. The call is answered once the last one that it rang is.
	var last exotelLeg
	dialed := 0
	for _, leg := range c.Legs {
		if leg.Status != "" {
			last = leg
			dialed++
			d.AnsweredBy = cmp.Or(answeredBy(leg.AnsweredBy), d.AnsweredBy)
		}
	}
	word, talk := c.Status, c.ConversationDuration.amount()
	status, lastStatus := d.status(carrierStatuses, word), carrierStatuses[last.Status.lower()]
	switch {
	case status == pb.Status_IN_PROGRESS && len(c.Legs) > 1 && (dialed < len(c.Legs) || lastStatus != status):
		status = pb.Status_RINGING
	case status == pb.Status_COMPLETED && talk == 0 && call.IsOutcome(lastStatus):
		status, word, talk = lastStatus, last.Status, last.OnCallDuration.amount()
	}
	if !call.IsOutcome(status) {
		d.Status = status
		return nil
	}
	d.EndReason = string(word)
	d.reach(status, end)
	if status == pb.Status_COMPLETED {
		d.talkedUntil(talk, end)
	}
	return nil
}
