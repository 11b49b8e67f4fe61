// Package convert turns Machines, MachineSets and MachineHealthChecks of OpenShift's Machine API into those of Cluster API, and back. It
// uses no client.
//
// A conversion yields what the source API would really have launched, and a Finding for everything else: a Warning
// for what has no effect, a Blocker for what the target cannot do. A result that comes with a Blocker is incomplete and
// must not be stored.
//
// Converting a Machine or a set there and back returns the labels, annotations and spec that went in. What the target cannot express,
// down to the order of a list or the case of a key, travels in DataAnnotation. That annotation is applied only as far
// as it changes nothing that the source does express, so a stale or damaged one cannot override an edit.
//
// Results hold the defaults that the API server and the webhooks would add, share no memory with the input, and depend
// on nothing but the input and the arguments of New and Within.
//
// Owner references, finalizers, local annotations and the authoritativeAPI fields are never written. Owner references
// are read only to tell which set a Machine belongs to, and whether it is part of the control plane.
package convert
