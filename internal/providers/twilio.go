package providers

import (
	"cmp"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// carrierStatuses are the words that Twilio, Plivo and Exotel share, with the few that only one uses.
var carrierStatuses = map[string]pb.Status{
	"queued": pb.Status_QUEUED, "initiated": pb.Status_DIALING, "ringing": pb.Status_RINGING,
	"in-progress": pb.Status_IN_PROGRESS, "answered": pb.Status_IN_PROGRESS, "completed": pb.Status_COMPLETED,
	"busy": pb.Status_BUSY, "no-answer": pb.Status_NO_ANSWER, "canceled": pb.Status_CANCELED, "cancel": pb.Status_CANCELED,
	"failed": pb.Status_FAILED, "timeout": pb.Status_FAILED,
}

func decodeTwilio(d *draft, payload []byte) error {
	f, err := parseFields(payload)
	if err != nil {
		return err
	}
	if d.CallId = f.text("CallSid"); d.CallId == "" {
		if f.text("AccountSid") != "" {
			return errNotCallState // a message, a conference or another product
		}
		return missing("CallSid")
	}
	word := f.get("CallStatus")
	d.AnsweredBy = answeredBy(f.get("AnsweredBy"))
	if state := f.text("RecordingStatus"); state == "" || state == "completed" {
		d.RecordingUrl = f.text("RecordingUrl")
	}
	d.Transcript = f.text("TranscriptionText")
	if word == "" && d.RecordingUrl == "" && d.Transcript == "" && d.AnsweredBy == pb.AnsweredBy_ANSWERED_BY_UNSPECIFIED {
		return errNotCallState
	}
	d.ProviderCallId, d.ParentCallId = d.CallId, f.text("ParentCallSid")
	d.From, d.To, d.Direction = f.text("From"), f.text("To"), direction(f.get("Direction"))
	d.Region = twilioRegion(f, d.Direction)
	d.at = d.utc(cmp.Or(f.get("Timestamp"), f.get("RecordingStartTime")))
	d.Status = d.status(carrierStatuses, word)
	if call.IsOutcome(d.Status) {
		d.EndReason = string(word)
		d.BilledSeconds = duration(f.get("Duration").amount() * 60)
		d.label("sip_code", f.get("SipResponseCode"))
	}
	if d.Status == pb.Status_COMPLETED {
		d.talkedUntil(f.get("CallDuration").amount(), d.at)
	}
	if d.Direction == pb.Direction_INBOUND && d.Status > pb.Status_COMPLETED {
		// The incoming-call request has no time, and a late copy of it must not start the call after its end.
		d.began(d.at)
	}
	if code := f.text("ErrorCode"); code != "" && code != "0" {
		d.event("error", code+" "+f.text("ErrorMessage"), d.at)
	}
	return nil
}

// twilioRegion says where the other party's number is from, as "BR" or "BR-SP".
func twilioRegion(f form, dir pb.Direction) string {
	party := "To"
	if dir == pb.Direction_INBOUND {
		party = "From"
	}
	country, state := f.text(party+"Country"), f.text(party+"State")
	if country == "" || state == "" || len(state) > 3 { // in some countries the state is a name, not a code
		return country
	}
	return country + "-" + state
}
