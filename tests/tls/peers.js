// Node as rota's TLS peer.
//   peers.js serve CERTIFICATE KEY VERSION   prints its port, and demands the same certificate
//   peers.js get PORT CERTIFICATE VERSION    prints a line for each of two connections
'use strict';
const fs = require('fs');
const https = require('https');
const tls = require('tls');

const [mode, first, second, maxVersion] = process.argv.slice(2);

function serve() {
    const cert = fs.readFileSync(first);
    const options = { cert, key: fs.readFileSync(second), ca: cert, requestCert: true, maxVersion };
    const server = https.createServer(options, (request, response) => response.end('hello'));
    server.listen(0, '127.0.0.1', () => console.log(server.address().port));
}

function get(session, then) {
    const ca = fs.readFileSync(second);
    const options = { ca, session, maxVersion, ALPNProtocols: ['h2', 'http/1.1'] };
    const socket = tls.connect(Number(first), '127.0.0.1', options);
    let ticket;
    let summary;
    let response = '';
    socket.on('session', (issued) => { ticket = issued; });
    socket.on('secureConnect', () => {
        const kind = socket.isSessionReused() ? 'resumed' : 'new';
        summary = `${socket.getProtocol()} ${socket.alpnProtocol} ${kind}`;
        socket.write('GET / HTTP/1.0\r\n\r\n');
    });
    socket.on('data', (data) => { response += data; });
    socket.on('close', () => {
        console.log(response.endsWith('Hello from rota\n') ? summary : 'failed');
        then(ticket);
    });
}

if (mode === 'serve')
    serve();
else
    get(undefined, (ticket) => get(ticket, () => {}));
