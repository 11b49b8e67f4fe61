package doctor

import (
	"fmt"

	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/takeover"
)

// Result is how a check came out.
type Result string

// The results.
const (
	OK Result = "OK"
	// ToDo is a step on the way to a takeover that has not been taken yet. Nothing is wrong.
	ToDo    Result = "ToDo"
	Problem Result = "Problem"
)

// Check is what was found of one subject.
type Check struct {
	Subject string `json:"subject"`
	Result  Result `json:"result"`
	Message string `json:"message"`
	// Details are the objects that the message speaks of.
	Details []string `json:"details,omitempty"`
	WayOut  string   `json:"wayOut,omitempty"`
}

// Report is the outcome of doctor.
type Report struct {
	Release fleet.Release `json:"release"`
	Checks  []Check       `json:"checks"`
}

func (r *Report) add(subject string, result Result, message, wayOut string, steps ...takeover.Step) {
	check := Check{Subject: subject, Result: result, Message: message, WayOut: wayOut}
	for _, step := range steps {
		check.Details = append(check.Details, step.String())
	}
	r.Checks = append(r.Checks, check)
}

// Problems counts them.
func (r *Report) Problems() int {
	return lo.CountBy(r.Checks, func(check Check) bool { return check.Result == Problem })
}

var resultTexts = map[Result]console.Text{OK: console.Good.Of("ok     "), ToDo: console.Note.Of("to do  "), Problem: console.Bad.Of("problem")}

// Print writes a line for each check, with its way out below it.
func (r *Report) Print(out *console.Printer) {
	const indent = "                       "
	for _, check := range r.Checks {
		out.Printf("%s  %s  %s", resultTexts[check.Result], fmt.Sprintf("%-12s", check.Subject), check.Message)
		for _, detail := range check.Details {
			out.Printf(indent+"  %s", detail)
		}
		if check.WayOut != "" {
			out.Printf(indent+"Way out: %s", check.WayOut)
		}
	}
	out.Blank()
	if n := r.Problems(); n > 0 {
		out.Printf("%s.", console.Count(n, "problem"))
	} else {
		out.Printf("No problem found.")
	}
}
