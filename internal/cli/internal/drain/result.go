package drain

import (
	"fmt"
	"strings"

	"github.com/fleetnet/fleetnet/internal/text"
)

// Result is what a command has done.
type Result struct {
	Member string `json:"member"`
	// Drained is the state that was asked for.
	Drained bool `json:"drained"`
	DryRun  bool `json:"dryRun,omitempty"`
	// Confirmed is true once all traffic is known to follow.
	Confirmed bool `json:"confirmed"`
	// Forecast is nil for the end of a drain.
	Forecast *Forecast `json:"forecast,omitempty"`
	Progress
}

// String leaves out the forecast, unless that is all there is: it was shown before the change.
func (r Result) String() string {
	var lines []string
	if r.DryRun && r.Forecast != nil {
		lines = r.Forecast.lines(r.Member)
	}
	lines = append(lines, r.summary())
	for _, list := range []struct {
		heading  string
		findings []Finding
	}{
		{"These have not moved:", r.Waiting},
		{"These cannot confirm the change:", r.Unconfirmed},
		{fmt.Sprintf("These still call %s, because nothing else can answer them:", r.Member), r.Kept},
	} {
		if len(list.findings) > 0 {
			lines = append(lines, list.heading)
		}
		for _, finding := range list.findings {
			lines = append(lines, "  "+finding.String())
		}
	}
	var out strings.Builder
	for _, line := range lines {
		out.WriteString(text.Printable(line) + "\n")
	}
	return out.String()
}

func (r Result) summary() string {
	state := "undrained"
	if r.Drained {
		state = "drained"
	}
	switch {
	case r.DryRun:
		return fmt.Sprintf("%s would be %s (dry run)", r.Member, state)
	case !r.Confirmed:
		return fmt.Sprintf("%s is marked as %s, but its traffic is not confirmed to have moved", r.Member, state)
	case r.Drained:
		return r.Member + " is drained"
	}
	return r.Member + " takes calls again"
}
