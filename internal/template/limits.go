package template

import (
	"context"
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"text/template/parse"
	"time"
)

// Limits on one run.
const (
	MaxOutput = 64 << 20
	// MaxSteps counts pieces of output, rounds of loops and calls of templates.
	MaxSteps = 2_000_000
	// maxMemory leaves room for the program itself within 256 MiB.
	maxMemory = 160 << 20
	// maxValue bounds what one function turns into text, which takes several times its size.
	maxValue = 24 << 20
)

var (
	errTooLarge      = fmt.Errorf("the output is larger than the limit of %d MiB; check the counts of loops and repeats, and that no map holds itself", MaxOutput>>20)
	errTooLong       = fmt.Errorf("rendering takes more than the limit of %d steps (for at most %d MiB of output); check the counts of loops", MaxSteps, MaxOutput>>20)
	errValueTooLarge = fmt.Errorf("the value is larger than the limit of %d MiB; look for a text or list that grows in a loop, or a map that holds itself", maxValue>>20)
	errTooMuchRAM    = fmt.Errorf("the templates and values need more than the limit of %d MiB of memory; look for a text or list that grows in a loop, or a map that holds itself", maxMemory>>20)
)

// work counts the steps of a run.
type work struct {
	ctx   context.Context
	steps int
}

// output collects text within the limits. It grows by chunks, since a buffer that
// doubles needs three times its content while it does.
type output struct {
	work   *work
	room   int
	chunks []string
	last   strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	const chunkSize = 256 << 10
	o.work.steps++
	switch {
	case len(p) > 0 && len(p) > o.room:
		return 0, errTooLarge
	case o.work.steps > MaxSteps:
		return 0, errTooLong
	case o.work.ctx.Err() != nil:
		return 0, context.Cause(o.work.ctx)
	}
	if o.room -= len(p); o.last.Len() > 0 && o.last.Len()+len(p) > chunkSize {
		o.chunks = append(o.chunks, o.last.String())
		o.last.Reset()
		o.last.Grow(chunkSize)
	}
	return o.last.Write(p)
}

func (o *output) String() string { return strings.Join(append(o.chunks, o.last.String()), "") }

// printable is the function that measures a value before it is printed.
const printable = "_printable"

// addLimits passes each printed value through printable. It makes each loop's body start with
// a text, and the list itself if it is repeated. Writing even an empty one is a step, so a
// loop without output meets the limit too.
func addLimits(list *parse.ListNode, repeated bool) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		var branch *parse.BranchNode
		switch node := node.(type) {
		case *parse.ActionNode:
			if len(node.Pipe.Decl) == 0 {
				check := parse.NewIdentifier(printable).SetPos(node.Pos)
				node.Pipe.Cmds = append(node.Pipe.Cmds, &parse.CommandNode{NodeType: parse.NodeCommand, Pos: node.Pos, Args: []parse.Node{check}})
			}
			continue
		case *parse.IfNode:
			branch = &node.BranchNode
		case *parse.WithNode:
			branch = &node.BranchNode
		case *parse.RangeNode:
			branch = &node.BranchNode
		default:
			continue
		}
		addLimits(branch.List, node.Type() == parse.NodeRange)
		addLimits(branch.ElseList, false)
	}
	if repeated && (len(list.Nodes) == 0 || list.Nodes[0].Type() != parse.NodeText) {
		list.Nodes = slices.Insert(list.Nodes, 0, parse.Node(&parse.TextNode{NodeType: parse.NodeText}))
	}
}

// withinMemory returns f's result, or leaves f behind once memory has grown by
// maxMemory. Sprig has too many ways to build a large value to check each one.
func withinMemory(ctx context.Context, f func(context.Context) (string, error)) (string, error) {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	used := func() int64 {
		metrics.Read(samples)
		return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
	}
	limit := used() + maxMemory
	// The collector then keeps garbage from counting against the limit.
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(limit - maxMemory/4))

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var result string
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = f(ctx)
		done <- err
	}()
	for tick := time.Tick(2 * time.Millisecond); used() <= limit; {
		select {
		case err := <-done:
			return result, err
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case <-tick:
		}
	}
	return "", errTooMuchRAM
}
