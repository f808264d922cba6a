// Plays Level 2 with node-opcua, signed and encrypted, and writes what happened as JSON.
// Usage: node handshake.js ENDPOINT PKI_FOLDER SERVER_CERTIFICATE SLAB_JSON OUTCOME_FILE
const fs = require("node:fs");
const { OPCUACertificateManager } = require("node-opcua-certificate-manager");
const { AttributeIds, MessageSecurityMode, OPCUAClient, SecurityPolicy } = require("node-opcua-client");

const [endpoint, pkiFolder, serverCertificate, slabJson, outcomeFile] = process.argv.slice(2);
const PATIENCE_MS = 120000;
const node = (path) => `ns=2;s=${path}`;

async function send(session, type, values) {
  const methodId = node(`${type}.Send`);
  const { inputArguments, outputArguments } = await session.getArgumentDefinition(methodId);
  const result = await session.call({
    objectId: node(type),
    methodId,
    inputArguments: inputArguments.map(({ name, dataType }) => ({ dataType: dataType.value, value: values[name] })),
  });
  if (!result.statusCode.isGood()) throw new Error(result.statusCode.name);
  return Object.fromEntries(outputArguments.map(({ name }, index) => [name, result.outputArguments[index].value]));
}

async function handshake(session) {
  const slab = JSON.parse(slabJson);
  const setup = await send(session, "slab", slab);
  const acknowledged = await send(session, "acknowledge", setup);
  const applied = await send(session, "applied", setup);
  const { value } = await session.read({ nodeId: node("setup.ramp_mm.EngineeringUnits"), attributeId: AttributeIds.Value });
  return { setup, acknowledged, applied, unit: value.value.displayName.text };
}

async function main() {
  // The client makes its own certificate in this folder, and trusts no server but ours.
  const certificates = new OPCUACertificateManager({ rootFolder: pkiFolder, automaticallyAcceptUnknownCertificate: false });
  await certificates.initialize();
  await certificates.trustCertificate(fs.readFileSync(serverCertificate));
  const client = OPCUAClient.create({
    applicationName: "Level2",
    clientCertificateManager: certificates,
    securityMode: MessageSecurityMode.SignAndEncrypt,
    securityPolicy: SecurityPolicy.Basic256Sha256,
    connectionStrategy: { maxRetry: 0 },
    defaultTransactionTimeout: PATIENCE_MS,
    transportTimeout: PATIENCE_MS,
  });
  const outcome = await client.withSessionAsync(endpoint, handshake).catch((error) => ({ error: error.message }));
  fs.writeFileSync(outcomeFile, JSON.stringify(outcome));
  process.exit(0);
}

main();
