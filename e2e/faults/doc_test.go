// Package faults runs the built controllers behind a proxy that injects faults, and checks the promises against a record
// of all that happened. The record comes from a watch on etcd, so it has one order, and no gap when the API server restarts.
//
// A failure names the promise and the revision, and saves that object's history beside the logs.
//
// # The systematic suite
//
// It first records the writes of undisturbed handovers, for both kinds and both directions. A write is known by its
// controller, its resource and its place in their sequence, so a new one is covered as soon as the product makes it.
// Each of these faults is then injected at each write:
//
//   - The controller is killed, and a successor with another identity takes over.
//   - The write is stored, and its reply is lost.
//   - The write is held until a successor has finished the handover and handed the pair back.
//   - The request is withdrawn, or either side is edited, scaled or deleted.
//   - The source gains a field that does not convert.
//   - The target is edited while sync's watches have yet to show the request.
//   - A policy denies this write, and all like it.
//
// Whether sync makes a given status write depends on timing, so points whose write did not recur are only reported.
// A write of migrate's that is not met in three tries fails the suite, and so does a fault that never fires.
//
// The controllers run without leader election, which would only shield them from a predecessor that wakes. The Machines
// have no set. The checker follows the replicas, two annotations and one blocker; the merge's tests cover other fields.
//
// # The soak
//
// Users act at random on three sets and a lone Machine, while controllers, managers and the API server are killed,
// frozen or delayed. Every 45 s all of that pauses, and every pair must settle and pass the checker. A seed fixes the
// choices but not the timing, so a failure need not repeat: start from its saved history and journal.txt.
package faults
