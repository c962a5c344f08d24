package providers

import (
	"cmp"
	"fmt"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// exotelCallback is a status callback, a campaign's, or the Passthru applet that follows a Connect.
type exotelCallback struct {
	CallSid, CampaignSid, SmsSid, Status, EventType scalar
	DateCreated, DateUpdated, StartTime, EndTime    scalar
	From, To, Direction, ConversationDuration       scalar
	RecordingURL, CustomField, AnsweredBy           scalar
	Legs                                            []exotelLeg
}

type exotelLeg struct{ Status, OnCallDuration, AnsweredBy scalar }

// exotelCallTypes gives the status of a Passthru that has no DialCallStatus. Its other types say nothing of the end.
var exotelCallTypes = map[scalar]scalar{"completed": "completed", "incomplete": "no-answer", "client-hangup": "canceled"}

func readExotel(f form) exotelCallback {
	get := func(names ...string) scalar {
		for _, name := range names {
			if value := f.get(name); value != "" && value != "null" { // a form spells null out
				return value
			}
		}
		return ""
	}
	c := exotelCallback{
		CallSid: get("CallSid", "call_sid"), CampaignSid: get("CampaignSid", "campaign_sid"), SmsSid: get("SmsSid", "sms_sid"),
		Status:      cmp.Or(get("DialCallStatus", "Status", "status"), exotelCallTypes[get("CallType")]),
		EventType:   get("EventType"),
		DateCreated: get("DateCreated", "date_created", "Created"), DateUpdated: get("DateUpdated", "date_updated", "CurrentTime"),
		StartTime: get("StartTime"), EndTime: get("EndTime"),
		From: get("CallFrom", "From", "from"), To: get("CallTo", "To", "to", "number"),
		Direction: get("Direction"), ConversationDuration: get("ConversationDuration"),
		RecordingURL: get("RecordingUrl"), CustomField: get("CustomField", "custom_field"), AnsweredBy: get("AnsweredBy"),
	}
	if c.CampaignSid != "" {
		c.Direction = cmp.Or(c.Direction, "outbound")
	}
	for i := 0; ; i++ {
		leg := fmt.Sprintf("Legs[%d]", i)
		if f[leg+"[Status]"] == nil && f[leg+"[OnCallDuration]"] == nil {
			return c
		}
		c.Legs = append(c.Legs, exotelLeg{get(leg + "[Status]"), get(leg + "[OnCallDuration]"), get(leg + "[AnsweredBy]")})
		if f["DialCallStatus"] != nil && c.Legs[i].OnCallDuration.amount() > 0 {
			c.ConversationDuration = c.Legs[i].OnCallDuration
		}
	}
}

func decodeExotel(d *draft, payload []byte) error {
	f, err := parseFields(payload)
	if err != nil {
		return err
	}
	c := readExotel(f)
	if cmp.Or(c.CallSid, c.SmsSid, c.CampaignSid) == "" {
		return missing("CallSid")
	}
	// In other events, such as Dial, Status says whether a member of staff is busy or free.
	event := c.EventType.lower()
	aboutCall := event == "" || event == "ringing" || event == "answered" || event == "terminal"
	if c.CallSid == "" || !aboutCall || cmp.Or(c.Status, c.AnsweredBy) == "" {
		return errNotCallState
	}
	d.CallId, d.ProviderCallId, d.Campaign = string(c.CallSid), string(c.CallSid), string(c.CampaignSid)
	d.From, d.To, d.Direction = string(c.From), string(c.To), direction(c.Direction)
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
	case status == pb.Status_IN_PROGRESS && (event == "ringing" || len(c.Legs) > 1 && (dialed < len(c.Legs) || lastStatus != status)):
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
		d.talkedUntil(talk, cmp.Or(end, d.at))
	}
	return nil
}
