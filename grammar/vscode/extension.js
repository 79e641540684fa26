const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const server = { command: workspace.getConfiguration("evaldsl").get("command"), args: ["lsp"] };
  const files = workspace.createFileSystemWatcher("**/{*.eval,*.csv,*.tsv,*.json,*.jsonl,*.xlsx,.env,evaldsl.lock}");
  client = new LanguageClient("evaldsl", server, {
    documentSelector: [{ language: "evaldsl" }],
    synchronize: { fileEvents: files },
  });
  return client.start();
};

exports.deactivate = () => client?.stop();
