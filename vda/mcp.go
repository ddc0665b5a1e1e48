package vda

import (
	_ "embed" // For the tool's descriptor.
	"encoding/json"
)

//go:embed mcp-tool.json
var mcpTool string

// MCPTool returns the descriptor of an MCP tool that checks documents. To serve it,
// give the argument "document" to [Directory.Open] and return [Directory.Report].
func MCPTool() json.RawMessage { return json.RawMessage(mcpTool) }
