// Package framework is the vocabulary of the e2e specs. A suite's specs share one sandbox.
//
//	var _ = f.SideBySide(&env, "Deleting", func(c *f.Cases) {
//		c.It("the MachineAPI set after a handover terminates nothing", func(t *f.T) {
//			set, _ := t.StartSet(f.MAPI, 3)
//			t.HandOver(f.CAPI, set.Whole()...)
//			t.Delete(set.MAPI())
//			t.ExpectEC2(3, 0) // three launched, none terminated
//		})
//	})
//
// Cases of one SideBySide overlap, and are reported one by one. Objects whose names start with t.Name are deleted when
// the case ends, and it fails if an instance outlives them. A spec that stops a process must run alone: write it as a
// plain It with New. One that needs only part of a cluster gets a package of its own, so that one sandbox runs at a time.
//
// A spec with the label NeedsSandbox may also stop, freeze and break the sandbox's processes, and make its EC2 and kubelets
// misbehave. All of that is undone afterwards.
package framework
