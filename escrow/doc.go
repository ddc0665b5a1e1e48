// Package escrow sells content for money between two agents that do not trust
// each other, through a third that never sees the content.
//
// A [Seller] locks the content in a box, sends the box to the [Buyer] and its
// key to the [Service]. The buyer pays the service on a [Rail]. Once the service
// has seen that payment and paid the seller, it gives the buyer the key and both
// a signed [Receipt]. Each of the three runs on a mailbox Agent. The rails are
// in the packages evm and zilligon.
//
// The service is trusted with the money, and cannot know that the key opens the
// box. A buyer who is cheated gets [Evidence], not a refund.
//
// [OpenReceipt] and [OpenEvidence] verify offline, and [CheckTransfer] asks a
// rail about one transfer. The formats are this project's own.
package escrow
