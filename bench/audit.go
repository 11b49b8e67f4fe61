package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// requests counts what our three processes asked of the API server.
type requests struct {
	writes, reads, dryRuns, conflicts int
	// leaseWrites are among writes, and timeouts among all.
	leaseWrites, timeouts int
	byKind                map[string]int
}

// auditLog counts at the API server, so that nothing our processes do can escape it.
type auditLog struct {
	path   string
	offset int64
}

// read adds the requests that have been logged since the last call.
func (a *auditLog) read(total *requests) error {
	file, err := os.Open(a.path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, seekErr := file.Seek(a.offset, io.SeekStart)
	data, readErr := io.ReadAll(file)
	if err := errors.Join(seekErr, readErr); err != nil {
		return err
	}
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	a.offset += int64(len(data))
	for line := range bytes.Lines(data) {
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return fmt.Errorf("reading the audit log: %w", err)
		}
		total.add(&event)
	}
	return nil
}

func (r *requests) add(event *auditv1.Event) {
	process, _, _ := strings.Cut(event.UserAgent, "/")
	ref := event.ObjectRef
	if !slices.Contains(ourProcesses, process) || ref == nil || event.ResponseStatus == nil || isLeaderLease(ref) {
		return
	}
	switch {
	case event.Verb == "watch":
	case event.Verb == "get" || event.Verb == "list":
		r.reads++
	case event.ResponseStatus.Code == http.StatusConflict:
		r.conflicts++
	case strings.Contains(event.RequestURI, "dryRun="):
		r.dryRuns++
	default:
		// A write that was rejected counts too, so that the figure errs against us.
		if r.writes++; ref.Resource == "leases" {
			r.leaseWrites++
		}
	}
	if event.ResponseStatus.Code == http.StatusGatewayTimeout {
		r.timeouts++
	}
	r.byKind[fmt.Sprintf("%s %s %s %d", process, event.Verb, path.Join(ref.APIGroup, ref.Resource, ref.Subresource), event.ResponseStatus.Code)]++
}

func isLeaderLease(ref *auditv1.ObjectReference) bool {
	return ref.Resource == "leases" && (strings.HasPrefix(ref.Name, "machine-handover-") || strings.HasSuffix(ref.Name, "-leader"))
}
