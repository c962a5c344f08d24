package providers

import (
	"cmp"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// plivoUnanswered gives the outcome, by HangupCause, of a call that is "completed" but was never picked up.
var plivoUnanswered = map[string]pb.Status{
	"USER_BUSY": pb.Status_BUSY, "CALL_REJECTED": pb.Status_BUSY, "ORIGINATOR_CANCEL": pb.Status_CANCELED,
}

func decodePlivo(d *draft, payload []byte) error {
	f, err := parseFields(payload)
	if err != nil {
		return err
	}
	if id := f.text("call_uuid"); id != "" { // the Record API's callback has names of its own
		f = form{"CallUUID": {id}, "RecordUrl": f["record_url"], "RecordingEndMs": f["recording_end_ms"]}
	}
	if d.CallId = cmp.Or(f.text("CallUUID"), f.text("RequestUUID")); d.CallId == "" {
		if cmp.Or(f.text("MessageUUID"), f.text("ConferenceUUID"), f.text("MPCUUID")) != "" {
			return errNotCallState
		}
		return missing("CallUUID")
	}
	word := f.get("CallStatus")
	d.RecordingUrl = f.text("RecordUrl")
	// A Dial callback describes the other leg under this leg's id.
	if word == "" && d.RecordingUrl == "" || f.text("DialAction") != "" {
		return errNotCallState
	}
	d.ProviderCallId = d.CallId
	if first := f.text("ALegUUID"); first != d.CallId {
		d.ParentCallId = first
	}
	d.From, d.To, d.Direction = f.text("From"), f.text("To"), direction(f.get("Direction"))
	if d.Direction == pb.Direction_OUTBOUND {
		d.Region = f.text("CountryCode")
	}
	if f.get("Machine").lower() == "true" {
		d.AnsweredBy = pb.AnsweredBy_MACHINE
	}

	// SessionStart is in UTC, while the other times are in the account's zone.
	session, answer, end := d.utc(f.get("SessionStart")), d.local(f.get("AnswerTime")), d.local(f.get("EndTime"))
	d.at = cmp.Or(end, session, d.utc(f.get("RecordingEndMs")))
	d.began(d.local(f.get("StartTime")))
	status, talk := d.status(carrierStatuses, word), f.get("Duration").amount()
	if status == pb.Status_COMPLETED && answer.IsZero() && talk == 0 && f.text("Duration") != "" {
		status = cmp.Or(plivoUnanswered[f.text("HangupCause")], pb.Status_NO_ANSWER)
	}
	if status == pb.Status_COMPLETED || status == pb.Status_IN_PROGRESS {
		d.mark(pb.Status_IN_PROGRESS, answer)
		d.talked(talk)
	}
	switch {
	case status == pb.Status_IN_PROGRESS && !answer.IsZero():
	case status >= pb.Status_IN_PROGRESS && end.IsZero():
		// The session starts while the phone still rings, and a time that is too early could never be
		// corrected. So this status takes the time of receipt, until the hangup brings the real one.
		d.marks = append(d.marks, &pb.Report{Status: status})
	default:
		d.Status = status
	}
	if call.IsOutcome(status) {
		d.EndReason = cmp.Or(f.text("HangupCauseName"), f.text("HangupCause"), string(word))
		d.BilledSeconds = duration(f.get("BillDuration").amount())
		d.part("telephony", f.get("TotalCost"), whole)
		d.label("hangup_by", f.get("HangupSource"))
		d.label("hangup_code", f.get("HangupCauseCode"))
	}
	return nil
}
