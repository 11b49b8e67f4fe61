// Package lease coordinates work on a MachineSet through one coordination.k8s.io Lease.
//
// A [Manager] takes, renews and releases Leases. An [Observer] tells whether someone else holds one.
//
// A Lease gives order and visibility, not safety. It does no fencing: a holder can freeze, lose the Lease and wake up
// in the middle of a write, so every write made under it needs a precondition of its own. Deleting a Lease is
// harmless; its holder creates it again.
//
// As in client-go's leader election, expiry is timed on the observer's clock from the moment it last saw the record
// change. Clocks may therefore disagree by any amount, as long as they run at about the same rate.
package lease
