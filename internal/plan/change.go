package plan

// Action is what a change does.
type Action string

// The actions.
const (
	Create   Action = "create"
	Update   Action = "update"
	Recreate Action = "replace"
	Delete   Action = "delete"
)

// Change is one difference between the resources and the cloud.
type Change struct {
	Action Action `json:"action"`
	Key
	// ID is that of the object that exists.
	ID     string       `json:"id,omitempty"`
	Fields []Difference `json:"fields,omitempty"`
	// Reason is given where the fields do not explain the change.
	Reason string `json:"reason,omitempty"`
}

// Difference is one field of a change, as text.
type Difference struct {
	Name string `json:"name"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// Reporter hears how a plan is getting on. Its methods are called from many goroutines.
type Reporter interface {
	Detail(format string, args ...any)
	Waiting(what string, lastSeen error)
	Warn(format string, args ...any)
}

type silent struct{}

func (silent) Detail(string, ...any) {}
func (silent) Waiting(string, error) {}
func (silent) Warn(string, ...any)   {}

// OrSilent returns the reporter, or for nil one that says nothing.
func OrSilent(reporter Reporter) Reporter {
	if reporter == nil {
		return silent{}
	}
	return reporter
}
