// Package twins runs a seeded script of admin actions on two copies of a fleet. One stays under Machine API, and the other
// is handed back and forth between the actions.
//
// No handover may change EC2's tally. At the end both copies must have launched and terminated the same instances. Those
// that run must be equal in all that EC2 describes, and their Nodes in labels, annotations and spec. The copy that moves
// may have only the gains that docs/differences.md lists. The first seed that fails is shrunk to its shortest script.
//
// The scripts avoid what the APIs do differently by design: a scale-down marks its Machine first, and a template's Node
// label or taint is also given to the members. Actions and handovers take turns; it is the soak that overlaps them.
//
// # Accidents
//
// A fleet gets a past of scaling, handovers and backups. Deletions, old manifests and restores follow, while one
// controller after another is frozen. What an accident did to an authority is then done to the twin that stays. The fleet
// that moves may launch and terminate no more than its twin, and each of its objects must end with one API acting.
package twins
